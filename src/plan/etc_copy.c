#include "plan/etc_copy.h"

#include <fcntl.h>
#include <sha2.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"
#include "git/cache.h"
#include "plan/etc_store.h"
#include "sandbox/tree.h"

/* A release that would make another copy from the same things must count this up. */
#define FORMAT "1"

enum {
	NAME_LENGTH = 32
};

/* How a copy provides for one of the spec's mounts. */
enum way {
	WAY_NONE,     /* it is not in /etc, or is inside another mount there */
	WAY_MADE,     /* the copy holds the file, folder or symlink that sbxrun makes up */
	WAY_COPIED,   /* the copy holds the host's file, which saves a mount */
	WAY_MOUNTED,  /* the copy has a mount point */
	WAY_STAND_IN, /* the same, for a file whose text differs from jail to jail */
};

struct recipe {
	struct pool *pool;
	const struct view *view;
	const struct mounts *mounts;
	enum way *ways; /* one for each mount */
	struct strings hidden;
};

/* Returns whether the jail is to have a copy. */
static bool find_hidden(struct pool *pool, const struct view *view, struct strings *hidden)
{
	bool is_wanted = false;
	VECTOR_EACH(item, &view->policy->fs.etc)
		is_wanted |= text_equal(item->text, POLICY_ETC_PACKAGED);
	VECTOR_EACH(guard, &view->asked_guards)
		if (guard->kind == GUARD_HIDE && path_within(guard->path, "/etc"))
			VECTOR_PUSH(pool, hidden, guard->path);
	return is_wanted && !view_find(view, "/etc");
}

static enum way choose_way(const struct view *view, const struct mount *item)
{
	if (item->kind == MOUNT_FILE)
		return text_has_word("/etc/group /etc/hosts /etc/nsswitch.conf /etc/resolv.conf",
				     item->target)
			       ? WAY_MADE
			       : WAY_STAND_IN;
	if (item->kind == MOUNT_FOLDER || item->kind == MOUNT_SYMLINK)
		return WAY_MADE;
	if (!item->is_system)
		return WAY_MOUNTED;
	/* A file that has only just changed could change again and keep its stamp. */
	const struct stat *const info = &view_find(view, item->target)->info;
	return (info->st_mode & (S_IFMT | S_IROTH | S_IXOTH)) == (S_IFREG | S_IROTH) &&
			       info->st_size <= PACKAGED_MAX_BYTES && gitcache_is_settled(info)
		       ? WAY_COPIED
		       : WAY_MOUNTED;
}

static void choose_ways(struct recipe *recipe)
{
	const char *outer = NULL;
	recipe->ways = pool_alloc(recipe->pool, recipe->mounts->count * sizeof(enum way));
	VECTOR_EACH(item, recipe->mounts) {
		if (!path_within(item->target, "/etc") ||
		    (outer && path_within(item->target, outer)))
			continue;
		recipe->ways[item - recipe->mounts->items] = choose_way(recipe->view, item);
		if (item->kind < MOUNT_FOLDER)
			outer = item->target;
	}
}

static void hash_text(SHA2_CTX *hash, const char *text)
{
	SHA256Update(hash, (const uint8_t *)text, strlen(text) + 1);
}

/* Returns NULL with errno on a host without dpkg. */
static const char *name_copy(const struct recipe *recipe)
{
	struct pool *const pool = recipe->pool;
	struct stat database;
	/* With the boot in its name, a copy needs no sync: one that a crash tore is never used. */
	char boot[64];
	if (stat(PACKAGED_DATABASE, &database) < 0 ||
	    file_read_control(AT_FDCWD, "/proc/sys/kernel/random/boot_id", boot, sizeof(boot)) < 0)
		return NULL;
	SHA2_CTX hash;
	SHA256Init(&hash);
	hash_text(&hash, pool_printf(pool, FORMAT " %s %s", boot, gitcache_stamp(pool, &database)));
	VECTOR_EACH(item, recipe->mounts) {
		const enum way way = recipe->ways[item - recipe->mounts->items];
		if (way == WAY_NONE)
			continue;
		hash_text(&hash, pool_printf(pool, "%d %d %d %s", (int)way, item->is_dir,
					     item->kind == MOUNT_SYMLINK, item->target));
		if (way == WAY_MADE && !item->is_dir)
			hash_text(&hash, item->content.data);
		if (way == WAY_COPIED)
			hash_text(
				&hash,
				gitcache_stamp(pool, &view_find(recipe->view, item->target)->info));
	}
	VECTOR_EACH(path, &recipe->hidden)
		hash_text(&hash, *path);
	char digest[SHA256_DIGEST_STRING_LENGTH];
	return pool_strndup(pool, SHA256End(&hash, digest), NAME_LENGTH);
}

static int make_copy(const struct recipe *recipe, int dir_fd, const char *name, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	struct etc_nodes nodes = { 0 }, packaged;
	struct strings taken = { 0 };
	VECTOR_EACH(item, recipe->mounts) {
		const enum way way = recipe->ways[item - recipe->mounts->items];
		struct etc_node node = { item->target, .mode = item->is_dir ? S_IFDIR : S_IFREG };
		if (way == WAY_NONE)
			continue;
		if (item->kind == MOUNT_SYMLINK)
			node.mode = S_IFLNK;
		if (way == WAY_MADE)
			node.content = item->content;
		const int found =
			way == WAY_COPIED ? packaged_read(&pool, item->target, &node, err) : 1;
		if (found <= 0)
			return found ? -1 : error_set(err, 0, "cannot read %s", item->target);
		VECTOR_PUSH(&pool, &nodes, node);
		VECTOR_PUSH(&pool, &taken, item->target);
	}
	if (packaged_find(&pool, &taken, &recipe->hidden, &packaged, err) < 0)
		return -1;
	VECTOR_APPEND(&pool, &nodes, &packaged);
	if (etc_store_add(&pool, dir_fd, name, &nodes) < 0)
		return error_set(err, errno, "cannot write in %s", etc_store_dir(&pool));
	return 0;
}

/* Only the state folder is kept from jails, not a place that it links to. */
static bool links_into_jail(const struct view *view, const char *dir, const struct resolved *real)
{
	VECTOR_EACH(link, &real->links)
		if (text_equal(path_name(link->path), path_name(dir)))
			return view_grants(view, real->path, true);
	return false;
}

/* Sets `path` to the copy, and returns its lease. */
static int find_copy(const struct recipe *recipe, const char **path, struct error *err)
{
	struct pool *const pool = recipe->pool;
	const char *const dir = etc_store_dir(pool), *const name = dir ? name_copy(recipe) : NULL;
	if (!name)
		return error_set(err, dir ? errno : 0, "cannot name the copy");
	int fd = etc_store_lease(pool, *path = path_join(pool, dir, name));
	if (fd >= 0)
		return fd;

	/* The way may have symlinks, which a mount's source must not. */
	struct resolved real;
	if (path_resolve(pool, dir, &real, err) == 0 &&
	    !links_into_jail(recipe->view, dir, &real) &&
	    (fd = etc_store_lease(pool, *path = path_join(pool, real.path, name))) >= 0)
		return fd;

	AUTO_CLOSE int dir_fd = etc_store_lock(pool, dir);
	if (dir_fd < 0)
		return error_set(err, errno, "cannot lock %s", dir);
	if (path_resolve(pool, dir, &real, err) < 0)
		return -1;
	if (links_into_jail(recipe->view, dir, &real))
		return error_set(err, 0, "the jail can write %s", real.path);
	/* Another start may have made it while this one waited for the lock. */
	if ((fd = etc_store_lease(pool, *path = path_join(pool, real.path, name))) >= 0)
		return fd;
	if (make_copy(recipe, dir_fd, name, err) < 0)
		return -1;
	fd = etc_store_lease(pool, *path);
	return fd < 0 ? error_set(err, errno, "cannot use %s", *path) : fd;
}

/* A jail does without the copy where none can be kept, but not because of a passing fault. */
static int do_without(struct error *err)
{
	if (err->code != EIO && err->code != ENOMEM && err->code != EMFILE && err->code != ENFILE)
		return 0;
	return error_prefix(err, "the copy of /etc");
}

static void change_spec(const struct recipe *recipe, struct mount etc, struct spec *spec)
{
	struct pool *const pool = recipe->pool;
	const struct mounts first = { &etc, .count = 1 };
	size_t kept = 0;
	VECTOR_EACH(item, &spec->mounts) {
		const enum way way = recipe->ways[item - spec->mounts.items];
		if (way == WAY_MOUNTED) {
			item->target_exists = true;
			/* Init mounts the system's files first, and the copy would cover them. */
			item->is_system &= etc.is_system;
		}
		if (way == WAY_STAND_IN)
			VECTOR_PUSH(pool, &spec->masks,
				    (struct mask){ MASK_STAND_IN, item->target, item->target,
						   .text = item->content.data });
		if (way == WAY_NONE || way == WAY_MOUNTED)
			spec->mounts.items[kept++] = *item;
	}
	spec->mounts.count = kept;
	VECTOR_PREPEND(pool, &spec->mounts, &first);
}

int etc_copy_mount(const struct view *view, struct spec *spec, struct etc_copy *copy,
		   struct error *err)
{
	struct recipe recipe = { .pool = view->pool, .view = view, .mounts = &spec->mounts };
	const char *path;
	if (spec->root || !find_hidden(view->pool, view, &recipe.hidden))
		return 0;
	choose_ways(&recipe);
	if ((copy->lease_fd = find_copy(&recipe, &path, err)) < 0)
		return do_without(err);

	struct mount etc = { MOUNT_BIND, "/etc",
			     .source = { etc_store_files(view->pool, path), .tree_fd = -1 },
			     .is_dir = true };
	/* With other ids than the caller's, init cannot enter the state folder. */
	if (spec->ids.leaves_root && spec->ids.host_uid != 0) {
		copy->tree_fd = tree_of_source(&etc.source, TREE_READ_ONLY, err);
		if (copy->tree_fd < 0)
			return do_without(err);
		etc.source.tree_fd = copy->tree_fd;
	}
	etc.is_system = copy->tree_fd < 0 && !path_within_any(path, &view->territory);
	change_spec(&recipe, etc, spec);
	VECTOR_PUSH(view->pool, &spec->kept_fds, copy->lease_fd);
	return 0;
}

static bool is_among(const struct etc_nodes *nodes, const char *path)
{
	VECTOR_EACH(node, nodes)
		if (text_equal(node->path, path))
			return true;
	return false;
}

bool etc_copy_shows(const struct view *view, struct etc_known *known, const char *path)
{
	AUTO_POOL struct pool pool = { 0 };
	struct strings taken = { 0 }, hidden = { 0 };
	struct resolved end;
	if (view_shows(view, path))
		return true;
	if (path_resolve(&pool, path, &end, ERROR_IGNORED) < 0 ||
	    !find_hidden(&pool, view, &hidden))
		return false;
	bool meets_etc = path_within(end.path, "/etc");
	VECTOR_EACH(link, &end.links)
		meets_etc |= path_within(link->path, "/etc");
	VECTOR_EACH(entry, &view->entries)
		if (path_within(entry->target, "/etc"))
			VECTOR_PUSH(&pool, &taken, entry->target);
	const char *const dir = etc_store_dir(&pool);
	if (!meets_etc || !dir || access(dir, W_OK) < 0 ||
	    (!known->nodes.count &&
	     packaged_find(known->pool, &taken, &hidden, &known->nodes, ERROR_IGNORED) < 0))
		return false;
	VECTOR_EACH(link, &end.links) {
		const struct entry *const holder = view_find(view, link->path);
		if (holder ? holder->kind != ENTRY_HOST && holder->kind != ENTRY_LINK
			   : !is_among(&known->nodes, link->path))
			return false;
	}
	return is_among(&known->nodes, end.path) || view_shows(view, end.path);
}
