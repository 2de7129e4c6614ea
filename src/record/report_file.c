#include "record/report_file.h"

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

static int truncate_report(const struct report_file *file)
{
	struct stat info;
	if (fstat(file->fd, &info) < 0)
		return -1;
	if (!S_ISREG(info.st_mode) || !info.st_size)
		return 0;

	/* ext4 flushes a truncated file at its next close. This way it is still empty then. */
	AUTO_CLOSE int fd = open(path_of_fd(file->fd).text, O_WRONLY | O_TRUNC | O_CLOEXEC);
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

/* If the territory is not fully known, this follows no link and waits for no FIFO. */
static int open_beyond_jails(struct report_file *file, const struct report_threat *threat)
{
	const int flags = O_WRONLY | O_CREAT | O_NOCTTY | O_CLOEXEC;
	file->fd = threat->is_partial ? path_open_exact(AT_FDCWD, file->path, flags | O_NONBLOCK)
				      : open(file->path, flags, 0666);
	file->is_own = true;
	if (file->fd >= 0 && threat->is_partial && refuse_hard_link(file->fd) < 0)
		fd_close(&file->fd);
	return file->fd < 0 ? -1 : truncate_report(file);
}

static int open_folder(struct pool *pool, const struct report_file *file)
{
	return path_open_exact(AT_FDCWD, path_parent(pool, file->path), O_PATH | O_DIRECTORY);
}

/* Whatever a jail left under the name (a symlink, a hard link, a FIFO) is removed, not opened. */
static int remove_planted(struct pool *pool, const struct report_file *file)
{
	AUTO_CLOSE int fd = open_folder(pool, file);
	if (fd < 0 || faccessat(fd, ".", W_OK, AT_EACCESS) < 0)
		return -1;
	return unlinkat(fd, path_name(file->path), 0) < 0 && errno != ENOENT ? -1 : 0;
}

/* Runs that share the file may race here; the last one wins. */
static int create_afresh(struct pool *pool, const struct report_file *file)
{
	AUTO_CLOSE int dir_fd = open_folder(pool, file);
	for (int attempt = 0; dir_fd >= 0 && attempt < CREATE_ATTEMPTS; attempt++) {
		const int fd =
			path_open_exact(dir_fd, path_name(file->path), O_WRONLY | O_CREAT | O_EXCL);
		if (fd >= 0 || errno != EEXIST || remove_planted(pool, file) < 0)
			return fd;
	}
	return -1;
}

/*
 * For a file that this jail could write. The jail sees it read-only, so it must exist from the
 * start. A plain file is reused, since another run may share it, and replacing it would stop that
 * jail.
 */
static int open_exposed(struct pool *pool, struct report_file *file)
{
	struct stat info;
	file->fd =
		path_open_exact(AT_FDCWD, file->path, O_WRONLY | O_CREAT | O_NONBLOCK | O_NOCTTY);
	if (file->fd < 0 || fstat(file->fd, &info) < 0 || !S_ISREG(info.st_mode) ||
	    info.st_nlink > 1) {
		fd_close(&file->fd);
		file->fd = create_afresh(pool, file);
	}
	file->is_own = true;
	return file->fd < 0 ? -1 : truncate_report(file);
}

/* The caller's own symlink at `path` may lead into the territory, or to one of our descriptors. */
static int follow(struct pool *pool, const struct report_threat *threat, const char **path,
		  int *named_fd, struct error *err)
{
	struct resolved file;
	struct error missing = { 0 };
	if (path_resolve(pool, *path, &file, &missing) < 0 && !path_is_unusable(missing.code))
		return error_set(err, missing.code, "cannot use %s", *path);
	if (threat->is_partial && place_refuse_links(&file.links, err) < 0)
		return -1;
	const char *const link = place_planted_link(&threat->territory, &file.links);
	if (link) {
		*path = link;
		return 0;
	}
	*named_fd = named_descriptor(pool, &file);
	const bool is_astray =
		threat->is_partial
			? file.is_short || (missing.code && file.links.count)
			: file.is_short && find_root(pool, &threat->territory, file.path);
	if (is_astray && *named_fd < 0)
		return error_set(err, missing.code, "cannot use %s", *path);
	*path = file.path;
	return 0;
}

/* Sets `root` and `path`, or `named_fd` if the path names one of our descriptors. */
static int locate(struct pool *pool, struct report_file *file, const struct report_threat *threat,
		  int *named_fd, struct error *err)
{
	const struct strings *const territory = &threat->territory;
	struct resolved folder;
	if (path_resolve(pool, path_parent(pool, file->path), &folder, err) < 0)
		return -1;
	const char *const link = place_planted_link(territory, &folder.links);
	if (link)
		return error_set(
			err, 0,
			"%s is a symlink in a folder that jails can write, so it is not followed",
			link);
	if (threat->is_partial && place_refuse_links(&folder.links, err) < 0)
		return -1;
	const char *path = path_join(pool, folder.path, path_name(file->path));
	if (!find_root(pool, territory, path) && follow(pool, threat, &path, named_fd, err) < 0)
		return -1;
	if (*named_fd >= 0)
		return 0;
	file->root = find_root(pool, territory, path);
	if (file->root || threat->is_partial)
		file->path = path;
	return 0;
}

bool report_file_is_exposed(struct pool *pool, const struct policy *policy, const char *path)
{
	/* The usual report is elsewhere, and then the grants need not be looked up. */
	struct strings territory;
	if (place_territory(pool, policy, &territory, &(struct error){ 0 }) == 0 &&
	    !place_in_territory(&territory, path))
		return false;
	const struct reach reach = reach_of(pool, policy);
	return reach_access(&reach, path) == TASK_WRITE;
}

int report_file_prepare(struct pool *pool, struct report_file *file, const char *path,
			const struct report_threat *threat, struct error *err)
{
	int named_fd = -1, result;
	*file = (struct report_file){ .fd = -1 };
	if (text_ends(path, "/"))
		return error_set(err, 0, "%s names a folder; name a file", path);
	if (path_absolute(pool, path, &file->path, err) < 0 ||
	    locate(pool, file, threat, &named_fd, err) < 0)
		return -1;
	if (named_fd >= 0)
		result = file->fd = fcntl(named_fd, F_DUPFD_CLOEXEC, 3);
	else if (!file->root)
		result = open_beyond_jails(file, threat);
	else if (threat->policy && report_file_is_exposed(pool, threat->policy, file->path))
		result = open_exposed(pool, file);
	else
		result = remove_planted(pool, file);
	return result < 0 ? error_set(err, errno, "cannot write %s", file->path) : 0;
}

int report_file_open(struct pool *pool, struct report_file *file, struct error *err)
{
	/* Another run that shares the file may have written it meanwhile. */
	int fd = -1;
	if (!file->is_own || truncate_report(file) == 0)
		fd = file->fd < 0 ? create_afresh(pool, file) : fd_take(&file->fd);
	return fd < 0 ? error_set(err, errno, "cannot write %s", file->path) : fd;
}
