#include "git/lfs.h"

#include <fcntl.h>
#include <sha2.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "git/files.h"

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

struct import {
	const char *store;
	int store_fd; /* -1 until there is something to put there */
	struct stat owner;
};

/* What root makes in another user's repository is that user's. */
static int give_to_owner(const struct import *import, int fd)
{
	if (geteuid() != 0 || import->owner.st_uid == 0)
		return 0;
	return fchownat(fd, "", import->owner.st_uid, import->owner.st_gid, AT_EMPTY_PATH);
}

static int enter_folder(const struct import *import, int dir_fd, const char *name)
{
	const bool is_new = mkdirat(dir_fd, name, 0777) == 0;
	if (!is_new && errno != EEXIST)
		return -1;
	AUTO_CLOSE int fd = openat(dir_fd, name, O_PATH | O_DIRECTORY | O_CLOEXEC);
	return fd < 0 || (is_new && give_to_owner(import, fd) < 0) ? -1 : fd_take(&fd);
}

/* Opens objects/XX/YY in the host's store, and makes what is missing of that. */
static int open_object_folder(struct pool *pool, struct import *import, const char *id)
{
	if (import->store_fd < 0) {
		if (stat(import->store, &import->owner) < 0 &&
		    stat(path_parent(pool, import->store), &import->owner) < 0)
			return -1;
		import->store_fd = enter_folder(import, AT_FDCWD, import->store);
	}
	AUTO_CLOSE int objects_fd =
		import->store_fd < 0 ? -1 : enter_folder(import, import->store_fd, "objects");
	AUTO_CLOSE int outer_fd =
		objects_fd < 0 ? -1 : enter_folder(import, objects_fd, pool_strndup(pool, id, 2));
	return outer_fd < 0 ? -1 : enter_folder(import, outer_fd, pool_strndup(pool, id + 2, 2));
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

static int place_object(struct pool *pool, struct import *import, int from_fd, off_t size,
			const char *id, struct error *err)
{
	const char *const draft =
		pool_printf(pool, "sbxrun-%d-%ju", getpid(), (uintmax_t)clock_now_us());
	AUTO_CLOSE int folder_fd = open_object_folder(pool, import, id);
	AUTO_CLOSE int to_fd = folder_fd < 0
				       ? -1
				       : openat(import->store_fd, draft,
						O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
	char found[ID_LENGTH + 1];
	int result = 0;
	if (to_fd < 0 || give_to_owner(import, to_fd) < 0 ||
	    copy_and_hash(from_fd, to_fd, size, found) < 0 ||
	    (text_equal(found, id) && renameat(import->store_fd, draft, folder_fd, id) < 0))
		result = error_set(err, errno, "cannot copy the LFS object %s to %s", id,
				   import->store);
	else if (!text_equal(found, id))
		result = error_set(err, 0,
				   "the box's LFS object %s is damaged: its content has another "
				   "hash; remove it from .git/lfs/objects in the box",
				   id);
	if (result < 0 && to_fd >= 0)
		unlinkat(import->store_fd, draft, 0);
	return result;
}

static int import_object(struct import *import, int dir_fd, const char *id, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	if (access(pool_printf(&pool, "%s/objects/%.2s/%.2s/%s", import->store, id, id + 2, id),
		   F_OK) == 0)
		return 0;
	struct stat info;
	AUTO_CLOSE int fd = gitfile_open(dir_fd, id, &info);
	if (fd < 0 && errno != EINVAL)
		return error_set(err, errno, "cannot read the box's LFS object %s", id);
	if (fd < 0)
		return error_set(err, 0,
				 "the box's LFS object %s is not a file; remove it from "
				 ".git/lfs/objects in the box",
				 id);
	return place_object(&pool, import, fd, info.st_size, id, err);
}

static bool is_hex(const char *name, size_t length)
{
	return strspn(name, "0123456789abcdef") == length && !name[length];
}

/* NOLINTNEXTLINE(misc-no-recursion): objects are two folders down. */
static int import_folder(struct import *import, int parent_fd, const char *name,
			 unsigned levels_left, struct error *err)
{
	AUTO_CLOSEDIR DIR *dir = gitfile_open_folder(parent_fd, name);
	if (!dir && errno == ENOENT)
		return 0;
	for (const struct dirent *item; dir && (item = file_next_entry(dir));)
		if (is_hex(item->d_name, levels_left ? 2 : ID_LENGTH) &&
		    (levels_left
			     ? import_folder(import, dirfd(dir), item->d_name, levels_left - 1, err)
			     : import_object(import, dirfd(dir), item->d_name, err)) < 0)
			return -1;
	return errno ? error_set(err, errno, "cannot list the box's .git/lfs/objects") : 0;
}

int lfs_import(struct pool *pool, int box_git_fd, const char *common_dir, const char *storage,
	       struct error *err)
{
	const char *const store =
		path_join(pool, common_dir, storage && storage[0] ? storage : "lfs");
	struct import import = { .store = path_normalize(pool, store), .store_fd = -1 };
	const int result = import_folder(&import, box_git_fd, "lfs/objects", 2, err);
	fd_close(&import.store_fd);
	return result;
}
