#include "plan/packaged.h"

#include <fcntl.h>
#include <md5.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"

#define INFO_DIR "/var/lib/dpkg/info"
#define UCF_REGISTRY "/var/lib/ucf/registry"

enum {
	MAX_DATABASE_BYTES = 256 << 20,
	DIGEST_LENGTH = 2 * MD5_DIGEST_LENGTH,
};

/* A path in /etc that a package names. */
struct claim {
	const char *path;   /* first, for text_compare() */
	const char *digest; /* of a conffile */
	const char *sums;   /* for a file of ucf's: the lines "DIGEST  PATH" of its package */
};

struct search {
	struct pool *pool;
	const struct strings *taken, *hidden;
	struct VECTOR(struct claim) claims;
	struct strings folders; /* those that may be entered, if they are folders */
	struct strings links;
	struct etc_nodes *nodes;
};

/* Any other error must end the search, or a copy with a gap in it would be kept. */
static bool is_absent(int code)
{
	return code == ENOENT || code == ENOTDIR || code == ELOOP || code == EACCES;
}

/* A missing file is empty. */
static int read_records(struct pool *pool, const char *path, struct bytes *text, struct error *err)
{
	*text = (struct bytes){ pool_strdup(pool, ""), 0 };
	if (file_read_regular(pool, AT_FDCWD, path, MAX_DATABASE_BYTES, text, err) < 0)
		return is_absent(err->code) ? 0 : -1;
	return 0;
}

int packaged_read(struct pool *pool, const char *path, struct etc_node *node, struct error *err)
{
	struct stat info;
	AUTO_CLOSE int fd = path_open_exact(AT_FDCWD, path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
	if (fd < 0 || fstat(fd, &info) < 0)
		return is_absent(errno) ? 0 : error_set(err, errno, "cannot open %s", path);
	if (!S_ISREG(info.st_mode) || !(info.st_mode & S_IROTH) ||
	    info.st_size > PACKAGED_MAX_BYTES)
		return 0;
	*node = (struct etc_node){ path, info.st_mode, .mtime = info.st_mtim };
	return file_read_fd(pool, fd, path, PACKAGED_MAX_BYTES, &node->content, err) < 0 ? -1 : 1;
}

static void add_claim(struct search *search, struct claim claim)
{
	/* The jail has its own /etc/hosts. With "multi on", Node listens on one of the two
	 * addresses that localhost has there, and connects to the other. */
	if (text_equal(claim.path, "/etc/host.conf"))
		return;
	VECTOR_PUSH(search->pool, &search->claims, claim);
	for (const char *dir = claim.path; (dir = path_parent(search->pool, dir))[1];)
		VECTOR_PUSH(search->pool, &search->folders, dir);
}

struct package {
	const char *name, *architecture;
	bool has_claims;
};

static int read_info(struct pool *pool, const struct package *package, const char *kind,
		     struct bytes *text, struct error *err)
{
	const char *const stem = path_join(pool, INFO_DIR, package->name);
	if (read_records(pool, pool_printf(pool, "%s.%s", stem, kind), text, err) < 0)
		return -1;
	if (text->size)
		return 0;
	return read_records(pool, pool_printf(pool, "%s:%s.%s", stem, package->architecture, kind),
			    text, err);
}

/* Adds what the status file does not say. The registry's words are a package, a path, and so on. */
static int finish_package(struct search *search, struct package *package,
			  const struct strings *registry, struct error *err)
{
	struct bytes sums = { 0 }, list;
	for (size_t i = 0; i + 1 < registry->count; i++) {
		const char *const path = registry->items[i + 1];
		if (!text_equal(registry->items[i], package->name) || !text_starts(path, "/etc/"))
			continue;
		if (!sums.data && read_info(search->pool, package, "md5sums", &sums, err) < 0)
			return -1;
		add_claim(search, (struct claim){ path, .sums = sums.data });
		package->has_claims = true;
	}
	/* To read the list of every package would take longer than all the rest. */
	if (!package->has_claims)
		return 0;
	if (read_info(search->pool, package, "list", &list, err) < 0)
		return -1;
	for (const char *line; (line = strsep(&list.data, "\n"));)
		if (text_starts(line, "/etc/"))
			VECTOR_PUSH(search->pool, &search->folders, line);
	return 0;
}

static int read_database(struct search *search, struct error *err)
{
	struct bytes status, ucf;
	if (read_records(search->pool, PACKAGED_DATABASE, &status, err) < 0 ||
	    read_records(search->pool, UCF_REGISTRY, &ucf, err) < 0)
		return -1;
	const struct strings registry = text_words(search->pool, ucf.data, " \t\n");
	struct package package = { "", "", false };
	bool in_conffiles = false;
	for (char *line; (line = strsep(&status.data, "\n"));) {
		if (line[0] != ' ')
			in_conffiles = text_equal(line, "Conffiles:");
		if (text_starts(line, "Package: ")) {
			package.name = strchr(line, ' ') + 1;
		} else if (text_starts(line, "Architecture: ")) {
			package.architecture = strchr(line, ' ') + 1;
		} else if (in_conffiles && text_starts(line, " /etc/")) {
			/* A path may hold spaces, and a flag may follow the digest. */
			char *space = strrchr(line, ' ');
			if (text_equal(space, " obsolete")) {
				*space = '\0';
				space = strrchr(line, ' ');
			}
			*space = '\0';
			if (space > line)
				add_claim(search, (struct claim){ line + 1, .digest = space + 1 });
			package.has_claims = true;
		} else if (!line[0] && package.name[0]) {
			if (finish_package(search, &package, &registry, err) < 0)
				return -1;
			package = (struct package){ "", "", false };
		}
	}
	VECTOR_SORT(&search->claims, text_compare);
	VECTOR_SORT(&search->folders, text_compare);
	return 0;
}

/* The path on the line of a package's sums that holds `part`, if it is under /usr; or NULL. */
static const char *find_shipped(struct pool *pool, const char *sums, const char *part)
{
	const char *line = strstr(sums, part);
	if (!line)
		return NULL;
	while (line > sums && line[-1] != '\n')
		line--;
	const int length = (int)strcspn(line, "\n") - DIGEST_LENGTH - 2;
	if (length <= 0 || !text_starts(line + DIGEST_LENGTH, "  usr/"))
		return NULL;
	return pool_printf(pool, "/%.*s", length, line + DIGEST_LENGTH + 2);
}

static int add_file(struct search *search, const char *path, struct error *err)
{
	struct pool *const pool = search->pool;
	const struct claim *const claim = VECTOR_FIND(&search->claims, &path, text_compare);
	struct etc_node node;
	char digest[MD5_DIGEST_STRING_LENGTH];
	int found = claim ? packaged_read(pool, path, &node, err) : 0;
	if (found <= 0)
		return found;
	MD5Data((const uint8_t *)node.content.data, node.content.size, digest);
	if (!claim->sums) {
		found = text_equal(digest, claim->digest);
	} else if (!find_shipped(pool, claim->sums, digest)) {
		/*
		 * A package's script can fill a file in with anything, a password too. So the jail
		 * gets the template, if there is one.
		 */
		const char *const template = find_shipped(
			pool, claim->sums, pool_printf(pool, "/%s.ucf\n", path_name(path)));
		found = template ? packaged_read(pool, template, &node, err) : 0;
		node.path = path;
	}
	if (found > 0)
		VECTOR_PUSH(pool, search->nodes, node);
	return found;
}

/* NOLINTNEXTLINE(misc-no-recursion): it goes no deeper than the packages' own folders. */
static int add_folder(struct search *search, const char *path, struct error *err)
{
	struct stat info;
	AUTO_CLOSE int fd = path_open_exact(AT_FDCWD, path, O_PATH | O_DIRECTORY);
	AUTO_CLOSEDIR DIR *dir = fd < 0 || fstat(fd, &info) < 0 ? NULL : file_open_dir(fd, ".");
	if (!dir)
		return is_absent(errno) ? 0 : error_set(err, errno, "cannot list %s", path);
	if (!(info.st_mode & S_IROTH) || !(info.st_mode & S_IXOTH))
		return 0;
	VECTOR_PUSH(search->pool, search->nodes, (struct etc_node){ path, .mode = S_IFDIR });
	for (const struct dirent *item; (item = file_next_entry(dir));) {
		const char *const inner = path_join(search->pool, path, item->d_name);
		mode_t type;
		if (path_within_any(inner, search->taken) || path_within_any(inner, search->hidden))
			continue;
		if (file_entry_type(dir, item, &type) < 0)
			break;
		if (S_ISLNK(type))
			VECTOR_PUSH(search->pool, &search->links, inner);
		if ((S_ISREG(type) && add_file(search, inner, err) < 0) ||
		    (S_ISDIR(type) && text_is_in_sorted(&search->folders, inner) &&
		     add_folder(search, inner, err) < 0))
			return -1;
	}
	return errno ? error_set(err, errno, "cannot list %s", path) : 0;
}

static bool is_seen(const struct search *search, const struct strings *found, const char *path)
{
	static const char *const programs[] = { "/usr", "/bin", "/sbin", "/lib", "/lib64" };
	for (size_t i = 0; i < ARRAY_SIZE(programs); i++)
		if (path_within(path, programs[i]))
			return true;
	return path_within_any(path, search->taken) || text_is_in_sorted(found, path);
}

/* The host chose a symlink's text, so one that leads anywhere else could tell of the host. */
static int add_links(struct search *search, struct error *err)
{
	struct pool *const pool = search->pool;
	struct strings found = { 0 };
	VECTOR_APPEND(pool, &found, &search->links);
	VECTOR_EACH(node, search->nodes)
		VECTOR_PUSH(pool, &found, node->path);
	VECTOR_SORT(&found, text_compare);
	VECTOR_EACH(path, &search->links) {
		struct resolved end;
		if (path_resolve(pool, *path, &end, err) < 0) {
			if (!path_is_unusable(err->code))
				return -1;
			continue;
		}
		bool is_shown = end.links.count && is_seen(search, &found, end.path);
		VECTOR_EACH(link, &end.links)
			is_shown = is_shown && is_seen(search, &found, link->path);
		if (is_shown)
			VECTOR_PUSH(pool, search->nodes,
				    (struct etc_node){
					    *path, S_IFLNK,
					    .content = text_bytes(end.links.items[0].text) });
	}
	return 0;
}

int packaged_find(struct pool *pool, const struct strings *taken, const struct strings *hidden,
		  struct etc_nodes *nodes, struct error *err)
{
	struct search search = { .pool = pool, .taken = taken, .hidden = hidden, .nodes = nodes };
	*nodes = (struct etc_nodes){ 0 };
	if (read_database(&search, err) < 0 || add_folder(&search, "/etc", err) < 0)
		return -1;
	return add_links(&search, err);
}
