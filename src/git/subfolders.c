#include "git/subfolders.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "git/cache.h"
#include "git/files.h"

enum {
	/* Up to this size, a folder is listed about as fast as the cache is read. */
	SMALL_FOLDER_BYTES = 4096,
	ZFS_MAGIC = 0x2fc12fc1,
};

struct subfolder {
	const char *name;
	/* Of its state when it was seen to hold no repository; or 0. */
	unsigned long long fingerprint;
};

struct search {
	struct pool *pool;
	const char *dir;
	int dir_fd;
	struct stat info;
	struct VECTOR(struct subfolder) all;
	struct strings found;
	bool has_news; /* for the cache */
};

int subfolders_look_into(int dir_fd, const char *folder)
{
	static const char *const signs[] = { "/.git", "/HEAD" };
	char path[PATH_MAX];
	struct stat info;
	if (strlen(folder) + sizeof("/HEAD") > sizeof(path))
		return ENAMETOOLONG;
	char *const end = stpcpy(path, folder);
	for (size_t i = 0; i < ARRAY_SIZE(signs); i++) {
		memcpy(end, signs[i], strlen(signs[i]) + 1);
		if (fstatat(dir_fd, path, &info, AT_SYMLINK_NOFOLLOW) == 0)
			return 0;
		if (errno != ENOENT)
			break;
	}
	return errno;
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

static int list(struct search *search, struct error *err)
{
	AUTO_POOL struct pool listing = { 0 };
	struct git_names names;
	search->all.count = 0;
	search->has_news = true;
	if (gitfile_list(&listing, search->dir, &names, err) < 0)
		return -1;
	VECTOR_EACH(item, &names)
		if (item->type == S_IFDIR)
			VECTOR_PUSH(search->pool, &search->all,
				    (struct subfolder){ pool_strdup(search->pool, item->name), 0 });
	return 0;
}

static unsigned long long fingerprint_of(const struct stat *info)
{
	unsigned long long state[] = { info->st_ino, (unsigned long long)info->st_ctim.tv_sec,
				       (unsigned long long)info->st_ctim.tv_nsec };
	return gitcache_hash((struct bytes){ (char *)state, sizeof(state) }) | 1;
}

/* Looks into each subfolder that has changed. Returns false if one is a subfolder no more. */
static bool look_into_changed(struct search *search)
{
	bool are_all_there = true;
	search->found.count = 0;
	VECTOR_EACH(folder, &search->all) {
		struct stat info;
		const bool is_there =
			fstatat(search->dir_fd, folder->name, &info, AT_SYMLINK_NOFOLLOW) == 0 &&
			S_ISDIR(info.st_mode);
		are_all_there &= is_there;
		if (is_there && folder->fingerprint == fingerprint_of(&info))
			continue;
		const bool may_remember = is_there && info.st_dev == search->info.st_dev &&
					  gitcache_is_settled(&info);
		const bool is_plain = subfolders_look_into(search->dir_fd, folder->name) == ENOENT;
		if (!is_plain)
			VECTOR_PUSH(search->pool, &search->found, folder->name);
		folder->fingerprint = is_plain && may_remember ? fingerprint_of(&info) : 0;
		search->has_news |= folder->fingerprint != 0;
	}
	return are_all_there;
}

/* The cache has "FINGERPRINT/NAME" for each subfolder. Returns whether the folder is unchanged. */
static bool load(struct search *search, const struct gitcache_key *key)
{
	struct bytes known;
	const bool is_current = gitcache_load(search->pool, key, &known);
	const struct strings items = text_split(search->pool, known);
	VECTOR_EACH(item, &items) {
		char *slash;
		const unsigned long long fingerprint = strtoull(*item, &slash, 16);
		VECTOR_PUSH(search->pool, &search->all,
			    (struct subfolder){ slash + (*slash == '/'), fingerprint });
	}
	return is_current;
}

static void store(const struct search *search, const struct gitcache_key *key)
{
	struct pool *const pool = search->pool;
	struct strings items = { 0 };
	VECTOR_EACH(folder, &search->all)
		VECTOR_PUSH(pool, &items,
			    pool_printf(pool, "%llx/%s", folder->fingerprint, folder->name));
	gitcache_store(pool, key, text_join(pool, &items, "", '\0'));
}

static int search_large(struct search *search, const struct statfs *fs, struct error *err)
{
	const bool is_settled = gitcache_is_settled(&search->info);
	struct gitcache_key key = { GITCACHE_SUBFOLDERS, search->dir,
				    gitcache_stamp(search->pool, &search->info) };
	/* If all known subfolders are there, the count of links shows that there is no other. */
	const bool is_listed = load(search, &key) ||
			       (counts_links(fs) && search->info.st_nlink == search->all.count + 2);
	if (!is_listed || !look_into_changed(search)) {
		if (list(search, err) < 0)
			return -1;
		look_into_changed(search);
	}
	if (!is_settled)
		key.stamp = "";
	if (search->has_news)
		store(search, &key);
	return 0;
}

int subfolders_find(struct pool *pool, const char *dir, struct strings *names, struct error *err)
{
	AUTO_CLOSE int fd = path_open_exact(AT_FDCWD, dir, O_PATH | O_DIRECTORY);
	struct search search = { .pool = pool, .dir = dir, .dir_fd = fd };
	struct statfs fs;
	*names = (struct strings){ 0 };
	if (fd < 0 || fstat(fd, &search.info) < 0)
		return error_set(err, errno, "cannot use %s", dir);
	if (search.info.st_size > SMALL_FOLDER_BYTES && fstatfs(fd, &fs) == 0 &&
	    keeps_change_times(&fs)) {
		const int result = search_large(&search, &fs, err);
		*names = search.found;
		return result;
	}
	if (list(&search, err) < 0)
		return -1;
	VECTOR_EACH(folder, &search.all)
		if (!text_equal(folder->name, ".git") &&
		    subfolders_look_into(fd, folder->name) != ENOENT)
			VECTOR_PUSH(pool, names, folder->name);
	return 0;
}
