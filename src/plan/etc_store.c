#include "plan/etc_store.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/statvfs.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/home.h"
#include "base/remove.h"
#include "base/text.h"

#define DRAFT "draft"
/* A file and not the folder, because NFS shares only a file's locks between hosts. */
#define LEASE "lease"

enum {
	/* Policies that differ in /etc each need one, so not every other copy is out of date. */
	MAX_COPIES = 8,
	/* A copy must not take the room that a box's changes need. */
	MIN_FREE_BYTES = 64 << 20,
};

const char *etc_store_dir(struct pool *pool)
{
	const char *const state = home_state_dir(pool);
	return state ? path_join(pool, state, "etc") : NULL;
}

const char *etc_store_files(struct pool *pool, const char *copy)
{
	return path_join(pool, copy, "etc");
}

int etc_store_lease(struct pool *pool, const char *copy)
{
	struct stat lease, files;
	AUTO_CLOSE int fd =
		path_open_exact(AT_FDCWD, path_join(pool, copy, LEASE), O_RDONLY | O_NONBLOCK);
	if (fd < 0 || flock(fd, LOCK_SH | LOCK_NB) < 0 || fstat(fd, &lease) < 0 ||
	    lstat(etc_store_files(pool, copy), &files) < 0)
		return -1;
	/* The copy may have been removed before the lock was taken. */
	if (lease.st_nlink && S_ISDIR(files.st_mode) && files.st_uid == geteuid())
		return fd_take(&fd);
	errno = ENOENT;
	return -1;
}

static bool has_room(int dir_fd)
{
	struct rlimit size;
	struct statvfs disk;
	if (getrlimit(RLIMIT_FSIZE, &size) < 0 || fstatvfs(dir_fd, &disk) < 0)
		return false;
	errno = ENOSPC;
	/* Past the caller's limit on a file's size, a write would end the process. */
	return size.rlim_cur >= PACKAGED_MAX_BYTES &&
	       (!disk.f_blocks || disk.f_bavail * disk.f_frsize >= MIN_FREE_BYTES);
}

int etc_store_lock(struct pool *pool, const char *dir)
{
	if (home_make_cache_dir(pool, dir) < 0 || access(dir, W_OK) < 0)
		return -1;
	AUTO_CLOSE int fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0 || !has_room(fd) || TEMP_FAILURE_RETRY(flock(fd, LOCK_EX)) < 0)
		return -1;
	return fd_take(&fd);
}

/* It loses its name first, so that a removal that is cut short leaves no copy with gaps. */
static void remove_if_unused(struct pool *pool, int dir_fd, const char *name)
{
	AUTO_CLOSE int fd = path_open_exact(dir_fd, path_join(pool, name, LEASE), O_RDWR);
	if ((fd < 0 ? errno == ENOENT : flock(fd, LOCK_EX | LOCK_NB) == 0) &&
	    renameat(dir_fd, name, dir_fd, DRAFT) == 0)
		remove_tree(dir_fd, DRAFT);
}

static int make_node(int root_fd, const struct etc_node *node)
{
	const char *const name = node->path + 1;
	if (S_ISDIR(node->mode))
		return mkdirat(root_fd, name, 0755);
	/* Symlinks come last, so that no path leads through one. Until then it needs its folder. */
	if (S_ISLNK(node->mode))
		return path_make_parents(root_fd, name, 0755);
	AUTO_CLOSE int fd = openat(root_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
				   node->mode & S_IXOTH ? 0755 : 0644);
	if (fd < 0 || file_write_all(fd, node->content.data, node->content.size) < 0)
		return -1;
	return node->mtime.tv_sec ? futimens(fd, (struct timespec[]){ node->mtime, node->mtime })
				  : 0;
}

static int fill_draft(int dir_fd, const struct etc_nodes *nodes)
{
	if (mkdirat(dir_fd, DRAFT, 0700) < 0)
		return -1;
	AUTO_CLOSE int fd = path_open_exact(dir_fd, DRAFT, O_PATH | O_DIRECTORY);
	if (fd < 0 || mknodat(fd, LEASE, S_IFREG | 0600, 0) < 0)
		return -1;
	VECTOR_EACH(node, nodes) {
		int result = make_node(fd, node);
		if (result < 0 && errno == ENOENT &&
		    path_make_parents(fd, node->path + 1, 0755) == 0)
			result = make_node(fd, node);
		if (result < 0 && errno != EEXIST)
			return -1;
	}
	VECTOR_EACH(node, nodes)
		if (S_ISLNK(node->mode) && symlinkat(node->content.data, fd, node->path + 1) < 0 &&
		    errno != EEXIST)
			return -1;
	return 0;
}

int etc_store_add(struct pool *pool, int dir_fd, const char *name, const struct etc_nodes *nodes)
{
	struct strings copies;
	if (remove_tree(dir_fd, DRAFT) < 0 || file_list_dir(pool, dir_fd, ".", &copies) < 0)
		return -1;
	/* One of the same name is damaged, or it would have served. */
	VECTOR_EACH(copy, &copies)
		if (copies.count >= MAX_COPIES || text_equal(*copy, name))
			remove_if_unused(pool, dir_fd, *copy);

	/* A root caller's jail has another id, and must be able to read it all. */
	const mode_t mask = umask(0);
	const int result = fill_draft(dir_fd, nodes);
	umask(mask);
	if (result == 0 && renameat(dir_fd, DRAFT, dir_fd, name) == 0)
		return 0;
	const int code = errno;
	remove_tree(dir_fd, DRAFT);
	errno = code;
	return -1;
}
