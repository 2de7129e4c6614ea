#include "plan/system.h"

#include <fcntl.h>
#include <fnmatch.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/home.h"
#include "base/text.h"
#include "policy/net.h"

static struct resolved find_dir(struct pool *pool, struct view *view, const char *path)
{
	struct resolved dir;
	struct error missing;
	if (path_resolve(pool, path, &dir, &missing) == 0)
		return dir;
	view_note_failure(pool, view, &missing);
	return (struct resolved){ .path = path };
}

static void add_if_present(struct pool *pool, struct view *view, const struct resolved *dir,
			   const char *name, enum entry_kind kind)
{
	struct resolved resolved;
	struct error missing;
	if (path_resolve_below(pool, dir, name, &resolved, &missing) < 0)
		view_note_failure(pool, view, &missing);
	else if (resolved.path[1] && !path_within(resolved.path, "/proc"))
		view_add_host(pool, view, &resolved,
			      (struct entry){ .kind = kind, .rank = RANK_SYSTEM });
}

/* The last folder that was listed for a pattern: reading /etc is slow enough to do only once. */
struct listing {
	const char *dir;
	struct strings names;
};

static int list_dir(struct pool *pool, const char *path, struct listing *listing, struct error *err)
{
	if (listing->dir && text_equal(listing->dir, path))
		return 0;
	*listing = (struct listing){ .dir = path };
	AUTO_CLOSEDIR DIR *dir = file_open_dir(AT_FDCWD, path);
	if (!dir && (errno == ENOENT || errno == ENOTDIR || errno == EACCES))
		return 0;
	for (const struct dirent *item; dir && (item = file_next_entry(dir));)
		if (item->d_name[0] != '.')
			VECTOR_PUSH(pool, &listing->names, pool_strdup(pool, item->d_name));
	return errno ? error_set(err, errno, "cannot list %s", path) : 0;
}

static int add_etc(struct pool *pool, struct view *view, const struct resolved *etc,
		   const char *name, struct listing *listing, struct error *err)
{
	const char *const path = path_join(pool, "/etc", name), *const pattern = path_name(path);
	const size_t literal = strcspn(pattern, "*?[\\");
	if (!pattern[literal]) {
		add_if_present(pool, view, etc, name, ENTRY_HOST);
		return 0;
	}
	if (list_dir(pool, path_parent(pool, path), listing, err) < 0)
		return -1;
	VECTOR_EACH(found, &listing->names)
		if (strncmp(pattern, *found, literal) == 0 && fnmatch(pattern, *found, 0) == 0)
			add_if_present(pool, view, etc,
				       path_join(pool, path_parent(pool, name), *found),
				       ENTRY_HOST);
	return 0;
}

static void add_made(struct pool *pool, struct view *view, enum entry_kind kind, const char *target,
		     const char *source)
{
	view_add(
		pool, view,
		(struct entry){
			.kind = kind, .rank = RANK_GENERATED, .target = target, .source = source });
}

/* The host's home path, if a private folder can stand there; else NULL. */
static const char *find_home(struct pool *pool, struct view *view)
{
	static const char *const taken[] = { "/usr", "/etc", "/proc", VIEW_OWN_DIR };
	const char *home = home_dir(pool);
	struct resolved resolved;
	struct error missing;
	if (!home)
		return NULL;
	if (path_resolve(pool, home, &resolved, &missing) == 0) {
		if (!S_ISDIR(resolved.info.st_mode) || text_equal(resolved.path, "/dev"))
			return NULL;
		view_add_links(pool, view, &resolved.links);
		home = resolved.path;
	} else if (resolved.links.count || missing.code == ENOTDIR || strstr(home, "/.") ||
		   strstr(home, "//") || text_ends(home, "/")) {
		return NULL;
	}
	for (size_t i = 0; i < ARRAY_SIZE(taken); i++)
		if (path_within(home, taken[i]) || path_within(taken[i], home))
			return NULL;
	return home;
}

int system_add(struct pool *pool, const struct policy *policy, struct view *view, struct error *err)
{
	static const char *const programs[] = { "/usr",	  "/bin",   "/sbin",  "/lib",
						"/lib32", "/lib64", "/libx32" };
	static const char *const devices[] = { "null", "zero", "full", "random", "urandom", "tty" };
	static const char *const scratch[] = { "/tmp", "/var/tmp", "/dev/shm" };
	static const struct path_link links[] = {
		{ "/dev/fd", "/proc/self/fd" },	      { "/dev/stdin", "/proc/self/fd/0" },
		{ "/dev/stdout", "/proc/self/fd/1" }, { "/dev/stderr", "/proc/self/fd/2" },
		{ "/dev/ptmx", "pts/ptmx" },	      { "/etc/mtab", "../proc/self/mounts" },
	};

	const struct resolved root = { .path = "/" };
	const struct resolved dev = find_dir(pool, view, "/dev"),
			      etc = find_dir(pool, view, "/etc");
	for (size_t i = 0; i < ARRAY_SIZE(programs); i++)
		add_if_present(pool, view, &root, programs[i], ENTRY_HOST);
	for (size_t i = 0; i < ARRAY_SIZE(devices); i++)
		add_if_present(pool, view, &dev, devices[i], ENTRY_DEVICE);
	for (size_t i = 0; i < ARRAY_SIZE(scratch); i++)
		add_made(pool, view, ENTRY_SCRATCH, scratch[i], NULL);
	for (size_t i = 0; i < ARRAY_SIZE(links); i++)
		add_made(pool, view, ENTRY_LINK, links[i].path, links[i].text);
	add_made(pool, view, ENTRY_FOLDER, "/proc", NULL);
	add_made(pool, view, ENTRY_FOLDER, "/dev/pts", NULL);

	const char *const home = find_home(pool, view);
	view->home = home ? home : "/home/sbxrun";
	add_made(pool, view, ENTRY_SCRATCH, view->home, NULL);

	struct listing listing = { 0 };
	VECTOR_EACH(item, &policy->fs.etc)
		if (add_etc(pool, view, &etc, item->text, &listing, err) < 0)
			return error_prefix(err, "%s", item->origin);
	return 0;
}

void system_add_generated(struct pool *pool, const struct git_summary *git, struct view *view)
{
	add_made(pool, view, ENTRY_FILE, "/etc/passwd", "");
	add_made(pool, view, ENTRY_FILE, "/etc/group", "");
	add_made(pool, view, ENTRY_FILE, "/etc/nsswitch.conf",
		 "passwd: files\ngroup: files\nhosts: files dns\n"
		 "services: files\nprotocols: files\n");
	add_made(pool, view, ENTRY_FILE, "/etc/resolv.conf",
		 "nameserver " NET_RESOLVER_ADDRESS "\noptions attempts:1\n");
	add_made(pool, view, ENTRY_FILE, "/etc/hosts",
		 "127.0.0.1 localhost\n::1 localhost ip6-localhost\n" SYSTEM_HOST_ADDRESS
		 " " SYSTEM_HOST_NAME "\n");
	if (git->jail_config)
		add_made(pool, view, ENTRY_FILE, "/etc/gitconfig", git->jail_config);
}

void system_name_user(struct pool *pool, const struct identity *identity, struct view *view)
{
	const char *const home = strpbrk(view->home, ":\n") ? "/" : view->home;
	VECTOR_EACH(entry, &view->entries) {
		if (entry->kind == ENTRY_FILE && text_equal(entry->target, "/etc/passwd"))
			entry->source = pool_printf(
				pool,
				"%s:x:%u:%u::%s:/bin/bash\n"
				"root:x:0:0::/root:/usr/sbin/nologin\n"
				"nobody:x:65534:65534::/nonexistent:/usr/sbin/nologin\n",
				identity->name, identity->uid, identity->gid, home);
		if (entry->kind == ENTRY_FILE && text_equal(entry->target, "/etc/group"))
			entry->source = pool_printf(pool, "%s:x:%u:\nroot:x:0:\nnogroup:x:65534:\n",
						    identity->name, identity->gid);
	}
}
