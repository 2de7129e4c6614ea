#include "git/walk.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <search.h>
#include <sys/vfs.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "git/cache.h"
#include "git/files.h"
#include "git/index.h"

#define MARKS_FILE "own-repositories"

enum {
	MAX_MARKS_BYTES = 1 << 30,
	/* Up to this size, a folder is listed about as fast as the cache is read. */
	SMALL_FOLDER_BYTES = 4096,
	ZFS_MAGIC = 0x2fc12fc1,
};

static int compare_texts(const void *a, const void *b)
{
	return strcmp(a, b);
}

bool gitwalk_is_new(struct git_walk *walk, const char *step, const char *dir)
{
	const char *const text = pool_printf(walk->pool, "%s %s", step, dir);
	if (tfind(text, &walk->seen, compare_texts))
		return false;
	/* Without memory it is not noted, and at worst is looked at again. */
	tsearch(text, &walk->seen, compare_texts);
	return true;
}

static void keep_text(void *text)
{
	(void)text;
}

void gitwalk_free(struct git_walk *walk)
{
	tdestroy(walk->seen, keep_text);
}

bool gitwalk_is_too_deep(const char *path)
{
	return strlen(path) > PATH_MAX - 2 * NAME_MAX;
}

/* After a look-up has failed with `code`: whether it is worth a second try. */
static bool unlock(struct git_walk *walk, int code, const char *path)
{
	if (code != EACCES || !walk->aside)
		return false;
	aside_unlock(walk->aside, path);
	return true;
}

/* Returns 0 if the folder has a ".git" or a "HEAD", or else an errno. */
static int look_into(struct pool *pool, const char *folder)
{
	struct stat info;
	if (lstat(path_join(pool, folder, ".git"), &info) == 0)
		return 0;
	return errno == ENOENT && lstat(path_join(pool, folder, "HEAD"), &info) == 0 ? 0 : errno;
}

/* Adds a resolved folder, if it is within the top and may hold a repository. */
static int add_folder(struct git_walk *walk, const char *folder, struct error *err)
{
	if (!path_within(folder, walk->top))
		return 0;
	int code = look_into(walk->pool, folder);
	if (unlock(walk, code, folder))
		code = look_into(walk->pool, folder);
	if (!code && gitwalk_is_new(walk, "folder", folder))
		VECTOR_PUSH(walk->pool, &walk->folders, folder);
	/* A file system whose server has gone is closed to git and to the jail as well. */
	return !code || path_is_unusable(code) || code == ENOTCONN || code == ESTALE
		       ? 0
		       : error_set(err, code, "cannot look for a repository in %s", folder);
}

/* Returns 1, or 0 if the folder is closed to git too. */
static int push_subfolders(struct git_walk *walk, const char *dir, struct strings *stack,
			   struct error *err)
{
	AUTO_POOL struct pool listing = { 0 };
	struct git_names all;
	int result = gitfile_list(&listing, dir, &all, err);
	if (result < 0 && unlock(walk, err->code, dir))
		result = gitfile_list(&listing, dir, &all, err);
	VECTOR_EACH(item, &all)
		if (item->type == S_IFDIR)
			VECTOR_PUSH(walk->pool, stack, path_join(walk->pool, dir, item->name));
	if (result < 0)
		return path_is_unusable(err->code) ? 0 : -1;
	return 1;
}

/* Adds a folder and every folder below it. Returns 1, or 0 if they lead too deep. */
static int add_tree(struct git_walk *walk, const char *top, struct error *err)
{
	struct strings stack = { 0 };
	VECTOR_PUSH(walk->pool, &stack, top);
	while (stack.count) {
		const char *const dir = stack.items[--stack.count];
		if (gitwalk_is_too_deep(dir))
			return 0;
		if ((dir != top && text_ends(dir, "/.git")) || !gitwalk_is_new(walk, "tree", dir))
			continue;
		if (add_folder(walk, dir, err) < 0 || push_subfolders(walk, dir, &stack, err) < 0)
			return -1;
	}
	return 1;
}

static int add_gitlink(struct git_walk *walk, const char *work_tree, const char *path,
		       struct error *err)
{
	const struct resolved base = { .path = work_tree };
	const char *const spelled = path_join(walk->pool, work_tree, path);
	struct resolved found;
	if (gitwalk_is_too_deep(spelled))
		return 0;
	int result = path_resolve_below(walk->pool, &base, path, &found, err);
	if (result < 0 && unlock(walk, err->code, spelled))
		result = path_resolve_below(walk->pool, &base, path, &found, err);
	if (result < 0)
		return path_is_unusable(err->code) ? 1 : -1;
	/* Git expands a sparse folder that is on the disk, and any path in it may be a gitlink. */
	if (text_ends(path, "/") && path_within(walk->top, found.path))
		return add_tree(walk, walk->top, err);
	if (text_ends(path, "/") && path_within(found.path, walk->top))
		return add_tree(walk, found.path, err);
	return add_folder(walk, found.path, err) < 0 ? -1 : 1;
}

int gitwalk_add_gitlinks(struct git_walk *walk, const char *git_dir, const char *work_tree,
			 size_t hash_bytes, struct error *err)
{
	struct strings paths;
	int result = gitindex_read(walk->pool, git_dir, hash_bytes, &paths, err);
	VECTOR_EACH(path, &paths) {
		const int added = add_gitlink(walk, work_tree, *path, err);
		if (added < 0)
			return -1;
		result &= added;
	}
	return result;
}

int gitwalk_enter(struct git_walk *walk, const char *work_tree, struct error *err)
{
	const char *git_dir;
	if (gitfile_find_git_dir(walk->pool, work_tree, &git_dir, err) < 0)
		return -1;
	const int result = git_dir ? gitwalk_add_gitlinks(walk, git_dir, work_tree, 0, err) : 1;
	if (result == 0)
		VECTOR_PUSH(walk->pool, &walk->unread, git_dir);
	return result < 0 ? -1 : 0;
}

/* Whether a folder has two links, and one more for each subfolder. */
static bool counts_links(const struct statfs *fs)
{
	return fs->f_type == EXT4_SUPER_MAGIC || fs->f_type == XFS_SUPER_MAGIC ||
	       fs->f_type == TMPFS_MAGIC;
}

/* Whether no process can set a change time back. On sshfs, for one, a process can. */
static bool keeps_change_times(const struct statfs *fs)
{
	return counts_links(fs) || fs->f_type == BTRFS_SUPER_MAGIC || fs->f_type == ZFS_MAGIC ||
	       fs->f_type == F2FS_SUPER_MAGIC || fs->f_type == OVERLAYFS_SUPER_MAGIC ||
	       fs->f_type == NFS_SUPER_MAGIC;
}

static unsigned long long fingerprint_of(const struct stat *info)
{
	unsigned long long state[] = { info->st_ino, (unsigned long long)info->st_ctim.tv_sec,
				       (unsigned long long)info->st_ctim.tv_nsec };
	return gitcache_hash((struct bytes){ (char *)state, sizeof(state) }) | 1;
}

/* The search for repositories in a large top's subfolders. */
struct search {
	int top_fd;
	struct stat top;
	struct strings all;   /* "FINGERPRINT/NAME" if known to hold none, else the path */
	struct strings found; /* the paths of those that may hold one */
	bool has_news;	      /* for the cache, which keeps `all` */
};

/* Looks into each subfolder that has changed. Returns false if one is a subfolder no more. */
static bool look_into_changed(const struct git_walk *walk, struct search *search)
{
	struct pool *const pool = walk->pool;
	bool are_all_there = true;
	search->found.count = 0;
	VECTOR_EACH(entry, &search->all) {
		const char *const name = path_name(*entry);
		struct stat info;
		const bool is_there =
			fstatat(search->top_fd, name, &info, AT_SYMLINK_NOFOLLOW) == 0 &&
			S_ISDIR(info.st_mode);
		are_all_there &= is_there;
		/* An entry that is just a path reads as 0, which no fingerprint is. */
		if (is_there && strtoull(*entry, NULL, 16) == fingerprint_of(&info))
			continue;
		const bool may_remember =
			is_there && info.st_dev == search->top.st_dev && gitcache_is_settled(&info);
		*entry = path_join(pool, walk->top, name);
		if (look_into(pool, *entry) != ENOENT) {
			VECTOR_PUSH(pool, &search->found, *entry);
		} else if (may_remember) {
			*entry = pool_printf(pool, "%llx/%s", fingerprint_of(&info), name);
			search->has_news = true;
		}
	}
	return are_all_there;
}

/*
 * Finds the top's subfolders that may hold a repository. A new ".git" shows only in its own
 * subfolder, so each subfolder costs one look-up. The files beside them cost nothing, since a large
 * folder is listed again only when its subfolders have changed.
 */
static int find_subfolders(struct git_walk *walk, struct strings *found, struct error *err)
{
	struct pool *const pool = walk->pool;
	AUTO_CLOSE int fd = path_open_exact(AT_FDCWD, walk->top, O_PATH | O_DIRECTORY);
	struct search search = { .top_fd = fd };
	struct statfs fs;
	if (fd < 0 || fstat(fd, &search.top) < 0 || search.top.st_size <= SMALL_FOLDER_BYTES ||
	    fstatfs(fd, &fs) < 0 || !keeps_change_times(&fs))
		return push_subfolders(walk, walk->top, found, err);

	const bool is_settled = gitcache_is_settled(&search.top);
	struct gitcache_key key = { GITCACHE_SUBFOLDERS, walk->top,
				    gitcache_stamp(pool, &search.top) };
	struct bytes known;
	bool is_listed = gitcache_load(pool, &key, &known);
	search.all = text_split(pool, known);
	/* If all known subfolders are there, the count of links shows that there is no other. */
	is_listed |= counts_links(&fs) && search.top.st_nlink == search.all.count + 2;
	if (!is_listed || !look_into_changed(walk, &search)) {
		search.all.count = 0;
		const int result = push_subfolders(walk, walk->top, &search.all, err);
		if (result <= 0)
			return result;
		search.has_news = true;
		look_into_changed(walk, &search);
	}
	key.stamp = is_settled ? key.stamp : "";
	if (search.has_news)
		gitcache_store(pool, &key, text_join(pool, &search.all, "", '\0'));
	*found = search.found;
	return 0;
}

int gitwalk_start(struct git_walk *walk, struct error *err)
{
	const char *const box_dir = walk->git->reach.policy->box_dir;
	struct strings subfolders = { 0 };
	walk->top = walk->git->reach.task_dir;
	if (add_folder(walk, walk->top, err) < 0 || find_subfolders(walk, &subfolders, err) < 0)
		return -1;
	VECTOR_EACH(folder, &subfolders)
		if (!text_ends(*folder, "/.git") && add_folder(walk, *folder, err) < 0)
			return -1;
	VECTOR_EACH(dir, &walk->git->enclosing)
		if (gitwalk_enter(walk, *dir, err) < 0)
			return -1;

	struct bytes text;
	if (!box_dir)
		return 0;
	if (file_read_regular(walk->pool, AT_FDCWD, path_join(walk->pool, box_dir, MARKS_FILE),
			      MAX_MARKS_BYTES, &text, err) < 0)
		return err->code == ENOENT ? 0 : -1;
	walk->marks = text_split(walk->pool, text);
	return 0;
}

static const char *stamp_of(struct pool *pool, const char *dir, const char *name)
{
	struct stat info;
	return lstat(path_join(pool, dir, name), &info) < 0 ? "-" : gitcache_stamp(pool, &info);
}

static const char *mark_of(struct pool *pool, const char *folder)
{
	const char *const found = gitfile_git_dir(pool, folder);
	const char *const git_dir = found ? found : folder;
	return pool_printf(pool, "%s %s %s", stamp_of(pool, git_dir, "config"),
			   stamp_of(pool, git_dir, "hooks"), folder);
}

bool gitwalk_is_marked(const struct git_walk *walk, const char *folder)
{
	return walk->marks.count && text_is_listed(&walk->marks, mark_of(walk->pool, folder));
}

int gitwalk_mark(const struct git_walk *walk, const struct strings *folders, struct error *err)
{
	struct pool *const pool = walk->pool;
	const char *const box_dir = walk->git->reach.policy->box_dir;
	struct strings marks = { 0 };
	VECTOR_EACH(folder, folders)
		VECTOR_PUSH(pool, &marks, mark_of(pool, *folder));
	const struct bytes old = text_join(pool, &walk->marks, "", '\0');
	const struct bytes text = text_join(pool, &marks, "", '\0');
	if (!box_dir || (old.size == text.size && memcmp(old.data, text.data, text.size) == 0) ||
	    file_replace(pool, AT_FDCWD, path_join(pool, box_dir, MARKS_FILE), text, err) == 0)
		return 0;
	/* A box that was removed meanwhile needs no marks. */
	return err->code == ENOENT ? 0 : -1;
}
