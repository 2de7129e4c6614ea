#include "plan/cache_store.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/file.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/home.h"
#include "base/path.h"
#include "base/text.h"
#include "git/cache.h"
#include "layers/worker.h"

#define STORES "caches"
/* A symlink that reads the task dir's path, since that is written in one step. Never followed. */
#define RECORD "dir"

static const char *name_of(struct pool *pool, const char *text)
{
	return pool_printf(pool, "%016llx", gitcache_hash(text_bytes(text)));
}

/*
 * A new folder often gets the inode number of a removed one, but not its time of birth, nor the
 * generation in its file handle. The device's number is left out, since a reboot can change it.
 * Returns NULL with errno on failure.
 */
static const char *name_store(struct pool *pool, const char *task_dir)
{
	struct statx info;
	if (statx(AT_FDCWD, task_dir, AT_SYMLINK_NOFOLLOW, STATX_INO | STATX_UID | STATX_BTIME,
		  &info) < 0)
		return NULL;
	struct file_handle *const handle = pool_alloc(pool, sizeof(*handle) + MAX_HANDLE_SZ);
	handle->handle_bytes = MAX_HANDLE_SZ;
	unsigned long long birth = 0;
	if (info.stx_mask & STATX_BTIME)
		birth = (uint64_t)info.stx_btime.tv_sec * 1000000000 + info.stx_btime.tv_nsec;
	else if (name_to_handle_at(AT_FDCWD, task_dir, handle, &(int){ 0 }, 0) == 0)
		birth = gitcache_hash(
			(struct bytes){ (char *)handle->f_handle, handle->handle_bytes });
	return name_of(pool, pool_printf(pool, "%llu %llu %u %s", (unsigned long long)info.stx_ino,
					 birth, info.stx_uid, task_dir));
}

static const char *read_record(struct pool *pool, int store_fd)
{
	char text[PATH_MAX];
	const ssize_t length = readlinkat(store_fd, RECORD, text, sizeof(text));
	return pool_strndup(pool, text, length < 0 ? 0 : (size_t)length);
}

static int find_stores(struct pool *pool, bool makes, const char **path, struct error *err)
{
	const char *const state = home_state_dir(pool);
	if (!state)
		return error_set(err, ENOENT, "cannot find a state folder");
	const char *const dir = path_join(pool, state, STORES);
	struct resolved found;
	if (makes && home_make_dir(pool, dir) < 0)
		return error_set(err, errno, "cannot use %s", dir);
	if (path_resolve(pool, dir, &found, err) < 0)
		return -1;
	if (found.info.st_uid != geteuid())
		return error_set(err, EACCES, "%s is another user's", dir);
	*path = found.path;
	return 0;
}

/* Returns the locked store, or -1 with errno. ENOENT may mean that it has just been removed. */
static int lock_store(const char *path, int how)
{
	struct stat locked, named;
	AUTO_CLOSE int fd = path_open_exact(AT_FDCWD, path, O_RDONLY | O_DIRECTORY);
	if (fd < 0 || TEMP_FAILURE_RETRY(flock(fd, how)) < 0 || fstat(fd, &locked) < 0 ||
	    lstat(path, &named) < 0)
		return -1;
	errno = ENOENT;
	return path_same_file(&locked, &named) ? fd_take(&fd) : -1;
}

int cache_store_open(struct pool *pool, const char *task_dir, bool makes, struct cache_store *store,
		     struct error *err)
{
	const char *stores;
	const char *const name = name_store(pool, task_dir);
	if (!name)
		return error_set(err, errno, "cannot examine %s", task_dir);
	if (find_stores(pool, makes, &stores, err) < 0)
		return -1;
	store->path = path_join(pool, stores, name);
	AUTO_CLOSE int fd = -1;
	while ((fd = lock_store(store->path, LOCK_SH)) < 0)
		if (errno != ENOENT || !makes || (mkdir(store->path, 0700) < 0 && errno != EEXIST))
			return error_set(err, errno, "cannot use %s", store->path);

	/* The store's own time is that of its last use. A job that only reads can do without. */
	if ((futimens(fd, NULL) < 0 && makes) ||
	    (makes && symlinkat(task_dir, fd, RECORD) < 0 && errno != EEXIST))
		return error_set(err, errno, "cannot write %s", store->path);
	/* The hash in the name is short enough for someone to look for a second path with it. */
	if (!text_equal(read_record(pool, fd), task_dir))
		return error_set(err, ENOENT, "cannot find this task dir in %s", store->path);
	store->fd = fd_take(&fd);
	return 0;
}

int cache_store_folder(struct pool *pool, const struct cache_store *store, const char *key,
		       const struct ids *ids, bool makes, const char **path, struct stat *info,
		       struct error *err)
{
	/*
	 * The files belong to the jail's user on the host, so a root caller needs no idmapped
	 * mount. A jail with other ids could not change them, and gets a folder of its own.
	 */
	const char *const name =
		name_of(pool, pool_printf(pool, "%u %u %s", ids->host_uid, ids->host_gid, key));
	const int fd = store->fd;
	*path = path_join(pool, store->path, name);
	if (fstatat(fd, name, info, AT_SYMLINK_NOFOLLOW) < 0 &&
	    (errno != ENOENT || !makes || (mkdirat(fd, name, 0700) < 0 && errno != EEXIST) ||
	     fstatat(fd, name, info, AT_SYMLINK_NOFOLLOW) < 0))
		return error_set(err, errno, "cannot use %s", *path);
	if (!S_ISDIR(info->st_mode))
		return error_set(err, ENOTDIR, "cannot use %s", *path);
	/* A job can change the mode of the folder, which would lock all later jobs out. */
	if (((info->st_mode & ALLPERMS) != 0700 && fchmodat(fd, name, 0700, 0) < 0) ||
	    ((info->st_uid != ids->host_uid || info->st_gid != ids->host_gid) &&
	     fchownat(fd, name, ids->host_uid, ids->host_gid, AT_SYMLINK_NOFOLLOW) < 0))
		return error_set(err, errno, "cannot prepare %s", *path);
	info->st_mode = S_IFDIR | 0700;
	info->st_uid = ids->host_uid;
	info->st_gid = ids->host_gid;
	return 0;
}

static int compare_records(const void *left, const void *right)
{
	const struct cache_record *const a = left, *const b = right;
	const int order = strcmp(a->task_dir, b->task_dir);
	return order ? order : a->is_gone - b->is_gone;
}

int cache_store_list(struct pool *pool, struct cache_records *records, struct error *err)
{
	const char *stores;
	struct strings names = { 0 };
	*records = (struct cache_records){ 0 };
	if (find_stores(pool, false, &stores, err) < 0)
		return err->code == ENOENT ? 0 : -1;
	if (file_list_dir(pool, AT_FDCWD, stores, &names) < 0)
		return error_set(err, errno, "cannot list %s", stores);
	VECTOR_EACH(name, &names) {
		struct stat info;
		const char *const path = path_join(pool, stores, *name);
		AUTO_CLOSE int fd = path_open_exact(AT_FDCWD, path, O_PATH | O_DIRECTORY);
		if (fd < 0 && (errno == ENOENT || errno == ENOTDIR || errno == ELOOP))
			continue;
		if (fd < 0 || fstat(fd, &info) < 0)
			return error_set(err, errno, "cannot examine %s", path);
		const char *const task_dir = read_record(pool, fd);
		const char *const current = name_store(pool, task_dir);
		/* A task dir that is merely out of reach may still be there. */
		const bool is_gone =
			current ? !text_equal(current, *name) : errno == ENOENT || errno == ENOTDIR;
		VECTOR_PUSH(pool, records,
			    (struct cache_record){ path, task_dir, info.st_mtime, is_gone });
	}
	VECTOR_SORT(records, compare_records);
	return 0;
}

int cache_store_remove(struct pool *pool, const struct cache_record *record, struct error *err)
{
	struct stat info;
	AUTO_CLOSE int fd = lock_store(record->path, LOCK_EX | LOCK_NB);
	if (fd < 0 && errno == ENOENT)
		return 0;
	if (fd < 0 || fstat(fd, &info) < 0)
		return error_set(err, errno == EWOULDBLOCK ? EBUSY : errno, "cannot lock %s",
				 record->path);
	/* Tools take a half-removed package for a whole one, so no job may find what is left. */
	const char *const doomed =
		pool_printf(pool, "%s/removed-%llu", path_parent(pool, record->path),
			    (unsigned long long)info.st_ino);
	if (rename(record->path, doomed) < 0)
		return error_set(err, errno, "cannot remove %s", record->path);
	return worker_remove_folder(doomed, err);
}
