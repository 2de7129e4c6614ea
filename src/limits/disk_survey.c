#include "limits/disk_survey.h"

#include <fcntl.h>

#include "base/amount.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/path.h"

enum {
	MOST_DEPTH = 128, /* each level holds a descriptor */
	NAMES_PER_PAUSE = 4096,
};

static bool is_since(const struct disk_survey *survey, struct statx_timestamp time)
{
	return time.tv_sec >= 0 &&
	       (uint64_t)time.tv_sec * 1000000000 + time.tv_nsec >= survey->since_ns;
}

/* How much of `bytes` was allocated without a write. lseek shows such space as a hole. */
static uint64_t find_unwritten(int dir_fd, const char *name, const struct statx *info,
			       uint64_t bytes)
{
	if (!S_ISREG(info->stx_mode) || !info->stx_size)
		return bytes;
	if (bytes <= DISK_INODE_BYTES)
		return 0;
	AUTO_CLOSE int fd =
		openat(dir_fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	const off_t hole = fd < 0 ? 0 : lseek(fd, 0, SEEK_HOLE);
	/* The last block of a file is seldom full. */
	return excess(bytes, (hole < 0 ? info->stx_size : (uint64_t)hole) + info->stx_blksize);
}

/* A job can set a file's modification time, but not the times of its birth and its last change. */
static void count(struct disk_survey *survey, int dir_fd, const char *name,
		  const struct statx *info)
{
	const bool is_new = (info->stx_mask & STATX_BTIME) && is_since(survey, info->stx_btime);
	const uint64_t bytes = most(info->stx_blocks * 512, DISK_INODE_BYTES);
	const uint64_t names = S_ISDIR(info->stx_mode) ? 1 : most(info->stx_nlink, 1);
	*(is_new ? &survey->new_bytes : &survey->old_bytes) += bytes / names;
	survey->unwritten_bytes += find_unwritten(dir_fd, name, info, bytes) / names;
}

/* The job goes on meanwhile, so anything may be gone or replaced. Returns 0, or -1 with errno. */
static int visit(struct disk_survey *survey, int dir_fd, const char *name, unsigned depth)
{
	if (++survey->names % NAMES_PER_PAUSE == 0 && survey->pause.should_stop &&
	    survey->pause.should_stop(survey->pause.context)) {
		errno = ECANCELED;
		return -1;
	}
	struct statx info;
	if (statx(dir_fd, name, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT,
		  STATX_BASIC_STATS | STATX_BTIME, &info) < 0) {
		survey->has_gaps |= errno == EACCES;
		return path_is_unusable(errno) || errno == ESTALE ? 0 : -1;
	}
	if (depth && (info.stx_attributes & STATX_ATTR_MOUNT_ROOT))
		return 0;
	const bool has_changed = is_since(survey, info.stx_ctime);
	if (has_changed)
		count(survey, dir_fd, name, &info);
	if (!S_ISDIR(info.stx_mode))
		return 0;
	if (depth == MOST_DEPTH) {
		survey->has_gaps = true;
		return 0;
	}

	int fd = openat(dir_fd, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	AUTO_CLOSEDIR DIR *dir = fd < 0 ? NULL : file_open_dir(fd, ".");
	fd_close(&fd);
	if (!dir) {
		survey->has_gaps |= has_changed && errno == EACCES;
		return path_is_unusable(errno) || errno == ESTALE ? 0 : -1;
	}
	for (const struct dirent *item; (item = file_next_entry(dir));)
		if (visit(survey, dirfd(dir), item->d_name, depth + 1) < 0)
			return -1;
	return errno && errno != ENOENT ? -1 : 0;
}

int disk_survey(struct disk_survey *survey, const char *path, struct error *err)
{
	if (visit(survey, AT_FDCWD, path, 0) < 0)
		return error_set(err, errno, "cannot measure what the jail has added to %s", path);
	return 0;
}
