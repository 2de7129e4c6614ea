#include "supervisor/destination.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/place.h"
#include "policy/reach.h"

enum {
	CREATE_ATTEMPTS = 100
};

/* The outermost folder of the territory from which a jail could have made `path`, or NULL. */
static const char *find_root(struct pool *pool, const struct strings *territory, const char *path)
{
	if (place_is_beyond_jails(path))
		return NULL;
	const char *const dir = path_parent(pool, path);
	const char *root = NULL;
	VECTOR_EACH(candidate, territory)
		if (path_within(dir, *candidate) && (!root || path_within(root, *candidate)))
			root = *candidate;
	return root;
}

/* The descriptor of this process that a path such as /dev/stdout names, or -1. */
static int named_descriptor(struct pool *pool, const struct resolved *file)
{
	const char *const own_fds = pool_printf(pool, "/proc/%d/fd", getpid());
	VECTOR_EACH(link, &file->links)
		if (text_equal(path_parent(pool, link->path), own_fds))
			return (int)strtol(path_name(link->path), NULL, 10);
	return -1;
}

static int empty(const struct destination *destination)
{
	struct stat info;
	if (fstat(destination->fd, &info) < 0)
		return -1;
	if (!S_ISREG(info.st_mode) || !info.st_size)
		return 0;

	/* ext4 flushes a truncated file when it is next closed, so let that be while it is empty.
	 */
	AUTO_CLOSE int fd = open(path_of_fd(destination->fd).text, O_WRONLY | O_TRUNC | O_CLOEXEC);
	return fd < 0 ? -1 : 0;
}

static int refuse_hard_link(int fd)
{
	struct stat info;
	if (fstat(fd, &info) < 0)
		return -1;
	errno = EMLINK;
	return S_ISREG(info.st_mode) && info.st_nlink > 1 ? -1 : 0;
}

/* Where a jail may be at work after all, no link is followed, and no FIFO waited for. */
static int open_outside(struct destination *destination, const struct hazard *hazard)
{
	const int flags = O_WRONLY | O_CREAT | O_NOCTTY | O_CLOEXEC;
	destination->fd = hazard->is_partial
				  ? path_open_exact(AT_FDCWD, destination->path, flags | O_NONBLOCK)
				  : open(destination->path, flags, 0666);
	destination->is_own = true;
	if (destination->fd >= 0 && hazard->is_partial && refuse_hard_link(destination->fd) < 0)
		fd_close(&destination->fd);
	return destination->fd < 0 ? -1 : empty(destination);
}

static int open_folder(struct pool *pool, const struct destination *destination)
{
	return path_open_exact(AT_FDCWD, path_parent(pool, destination->path),
			       O_PATH | O_DIRECTORY);
}

/* Whatever a jail left under the name (a symlink, a hard link, a FIFO) is removed, not opened. */
static int clear_inside(struct pool *pool, const struct destination *destination)
{
	AUTO_CLOSE int fd = open_folder(pool, destination);
	if (fd < 0 || faccessat(fd, ".", W_OK, AT_EACCESS) < 0)
		return -1;
	return unlinkat(fd, path_name(destination->path), 0) < 0 && errno != ENOENT ? -1 : 0;
}

/* Runs that share the file may race here; the last one wins. */
static int create_inside(struct pool *pool, const struct destination *destination)
{
	AUTO_CLOSE int dir_fd = open_folder(pool, destination);
	for (int attempt = 0; dir_fd >= 0 && attempt < CREATE_ATTEMPTS; attempt++) {
		const int fd = path_open_exact(dir_fd, path_name(destination->path),
					       O_WRONLY | O_CREAT | O_EXCL);
		if (fd >= 0 || errno != EEXIST || clear_inside(pool, destination) < 0)
			return fd;
	}
	return -1;
}

/*
 * The jail gets the file read-only, so it has to be there from the start. A plain one is kept:
 * another run may share it, and that run's jail would be stopped if it were replaced.
 */
static int hold_inside(struct pool *pool, struct destination *destination)
{
	struct stat info;
	destination->fd = path_open_exact(AT_FDCWD, destination->path,
					  O_WRONLY | O_CREAT | O_NONBLOCK | O_NOCTTY);
	if (destination->fd < 0 || fstat(destination->fd, &info) < 0 || !S_ISREG(info.st_mode) ||
	    info.st_nlink > 1) {
		fd_close(&destination->fd);
		destination->fd = create_inside(pool, destination);
	}
	destination->is_own = true;
	return destination->fd < 0 ? -1 : empty(destination);
}

/* The caller's own symlink at `path` may lead into the territory, or to one of our descriptors. */
static int follow(struct pool *pool, const struct hazard *hazard, const char **path, int *named_fd,
		  struct error *err)
{
	struct resolved file;
	struct error missing = { 0 };
	if (path_resolve(pool, *path, &file, &missing) < 0 && !path_is_unusable(missing.code))
		return error_set(err, missing.code, "cannot use %s", *path);
	if (hazard->is_partial && place_refuse_links(&file.links, err) < 0)
		return -1;
	const char *const link = place_planted_link(&hazard->territory, &file.links);
	if (link) {
		*path = link;
		return 0;
	}
	*named_fd = named_descriptor(pool, &file);
	const bool is_astray =
		hazard->is_partial
			? file.is_short || (missing.code && file.links.count)
			: file.is_short && find_root(pool, &hazard->territory, file.path);
	if (is_astray && *named_fd < 0)
		return error_set(err, missing.code, "cannot use %s", *path);
	*path = file.path;
	return 0;
}

static int locate(struct pool *pool, struct destination *destination, const struct hazard *hazard,
		  int *named_fd, struct error *err)
{
	const struct strings *const territory = &hazard->territory;
	struct resolved folder;
	if (path_resolve(pool, path_parent(pool, destination->path), &folder, err) < 0)
		return -1;
	const char *const link = place_planted_link(territory, &folder.links);
	if (link)
		return error_set(
			err, 0,
			"%s is a symlink in a folder that jails can write, so it is not followed",
			link);
	if (hazard->is_partial && place_refuse_links(&folder.links, err) < 0)
		return -1;
	const char *path = path_join(pool, folder.path, path_name(destination->path));
	if (!find_root(pool, territory, path) && follow(pool, hazard, &path, named_fd, err) < 0)
		return -1;
	if (*named_fd >= 0)
		return 0;
	destination->root = find_root(pool, territory, path);
	if (destination->root || hazard->is_partial)
		destination->path = path;
	return 0;
}

bool destination_is_exposed(struct pool *pool, const struct policy *policy, const char *path)
{
	/* The usual report is elsewhere, and then the grants need not be looked up. */
	struct strings territory;
	if (place_territory(pool, policy, &territory, &(struct error){ 0 }) == 0 &&
	    !place_in_territory(&territory, path))
		return false;
	const struct reach reach = reach_of(pool, policy);
	return reach_access(&reach, path) == TASK_WRITE;
}

int destination_prepare(struct pool *pool, struct destination *destination, const char *path,
			const struct hazard *hazard, struct error *err)
{
	int named_fd = -1, result;
	*destination = (struct destination){ .fd = -1 };
	if (text_ends(path, "/"))
		return error_set(err, 0, "%s names a folder; name a file", path);
	if (path_absolute(pool, path, &destination->path, err) < 0 ||
	    locate(pool, destination, hazard, &named_fd, err) < 0)
		return -1;
	if (named_fd < 0 && destination->root && hazard->policy &&
	    destination_is_exposed(pool, hazard->policy, destination->path))
		result = hold_inside(pool, destination);
	else if (named_fd >= 0)
		result = destination->fd = fcntl(named_fd, F_DUPFD_CLOEXEC, 3);
	else
		result = destination->root ? clear_inside(pool, destination)
					   : open_outside(destination, hazard);
	return result < 0 ? error_set(err, errno, "cannot write %s", destination->path) : 0;
}

int destination_open(struct pool *pool, struct destination *destination, struct error *err)
{
	/* Another run may share the file. */
	const int fd = destination->is_own && empty(destination) < 0 ? -1
		       : destination->fd < 0 ? create_inside(pool, destination)
					     : fd_take(&destination->fd);
	return fd < 0 ? error_set(err, errno, "cannot write %s", destination->path) : fd;
}
