#include "git/lfs.h"

#include <fcntl.h>
#include <sha2.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "git/files.h"

#define REMOVE_IT "remove it from .git/lfs/objects in the box"

enum {
	ID_LENGTH = 2 * SHA256_DIGEST_LENGTH,
	BLOCK_BYTES = 1 << 16,
};

/*
 * git-lfs stores each file that it cleans, even for "git status". So it gets a store that lasts as
 * long as it runs. It looks for missing objects beside each alternate, which leads to the real one.
 */
const char *lfs_wrap_command(struct pool *pool, const char *command)
{
	return pool_printf(
		pool,
		"dir=$(git rev-parse --path-format=absolute --git-common-dir) && "
		"if [ ! -w \"$dir\" ]; then store=$(mktemp -d) && trap 'rm -rf \"$store\"' EXIT && "
		"export GIT_ALTERNATE_OBJECT_DIRECTORIES=\"$dir/objects\" GIT_CONFIG_PARAMETERS="
		"\"${GIT_CONFIG_PARAMETERS:+$GIT_CONFIG_PARAMETERS }'lfs.storage=$store'\"; fi && "
		"%s",
		command);
}

/* What root makes in another user's repository is that user's. */
static int give_to_owner(const struct stat *owner, int dir_fd, const char *name)
{
	if (geteuid() != 0 || owner->st_uid == 0)
		return 0;
	return fchownat(dir_fd, name, owner->st_uid, owner->st_gid,
			AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW);
}

/* Makes what is missing of the store, and of the folders in it that lead to `object`. */
static int make_folders(struct pool *pool, const char *store, const char *object,
			struct stat *owner)
{
	if (stat(store, owner) < 0 && stat(path_parent(pool, store), owner) < 0)
		return -1;
	for (const char *end = object + strlen(store); end; end = strchr(end + 1, '/')) {
		const char *const dir = pool_strndup(pool, object, (size_t)(end - object));
		if (mkdir(dir, 0777) == 0 ? give_to_owner(owner, AT_FDCWD, dir) < 0
					  : errno != EEXIST)
			return -1;
	}
	return 0;
}

/*
 * Hashes the very bytes that it writes, since the jail may still change the file. Zeros become
 * holes: a sparse file costs the jail nothing, and must not fill the host's disk.
 */
static int copy_and_hash(int from_fd, int to_fd, off_t size, char *id)
{
	static const uint8_t zeros[BLOCK_BYTES];
	uint8_t block[BLOCK_BYTES];
	SHA2_CTX hash;
	off_t done = 0;
	SHA256Init(&hash);
	for (ssize_t count = 1; done < size && count; done += count) {
		count = TEMP_FAILURE_RETRY(read(from_fd, block, sizeof(block)));
		if (count < 0 || (memcmp(block, zeros, (size_t)count)
					  ? file_write_all(to_fd, block, (size_t)count)
					  : lseek(to_fd, count, SEEK_CUR)) < 0)
			return -1;
		SHA256Update(&hash, block, (size_t)count);
	}
	SHA256End(&hash, id);
	return ftruncate(to_fd, done) < 0 ? -1 : fdatasync(to_fd);
}

static int import_object(const char *store, int dir_fd, const char *id, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *const object =
		pool_printf(&pool, "%s/objects/%.2s/%.2s/%s", store, id, id + 2, id);
	const char *const draft =
		pool_printf(&pool, "%s/sbxrun-%d-%ju", store, getpid(), (uintmax_t)clock_now_us());
	struct stat info, owner;
	if (access(object, F_OK) == 0)
		return 0;
	AUTO_CLOSE int from_fd = gitfile_open(dir_fd, id, &info);
	if (from_fd < 0 && errno != EINVAL)
		return error_set(err, errno, "cannot read the box's LFS object %s", id);
	if (from_fd < 0)
		return error_set(err, 0, "the box's LFS object %s is not a file; " REMOVE_IT, id);

	AUTO_CLOSE int to_fd = -1;
	char found[ID_LENGTH + 1];
	if (make_folders(&pool, store, object, &owner) == 0)
		to_fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
	if (to_fd < 0 || give_to_owner(&owner, to_fd, "") < 0 ||
	    copy_and_hash(from_fd, to_fd, info.st_size, found) < 0 ||
	    (text_equal(found, id) && rename(draft, object) < 0))
		error_format(err, errno, "cannot copy the LFS object %s to %s", id, store);
	else if (!text_equal(found, id))
		error_format(err, 0,
			     "the box's LFS object %s is damaged: its content has another "
			     "hash; " REMOVE_IT,
			     id);
	else
		return 0;
	unlink(draft);
	return -1;
}

static bool is_hex(const char *name, size_t length)
{
	return strspn(name, "0123456789abcdef") == length && !name[length];
}

/* NOLINTNEXTLINE(misc-no-recursion): objects are two folders down. */
static int import_folder(const char *store, int parent_fd, const char *name, unsigned levels_left,
			 struct error *err)
{
	AUTO_CLOSEDIR DIR *dir = gitfile_open_folder(parent_fd, name);
	if (!dir && errno == ENOENT)
		return 0;
	for (const struct dirent *item; dir && (item = file_next_entry(dir));)
		if (is_hex(item->d_name, levels_left ? 2 : ID_LENGTH) &&
		    (levels_left
			     ? import_folder(store, dirfd(dir), item->d_name, levels_left - 1, err)
			     : import_object(store, dirfd(dir), item->d_name, err)) < 0)
			return -1;
	return errno ? error_set(err, errno, "cannot list the box's .git/lfs/objects") : 0;
}

int lfs_import(struct pool *pool, int box_git_fd, const char *common_dir, const char *storage,
	       struct error *err)
{
	const char *const store =
		path_join(pool, common_dir, storage && storage[0] ? storage : "lfs");
	return import_folder(path_normalize(pool, store), box_git_fd, "lfs/objects", 2, err);
}
