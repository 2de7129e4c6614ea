#include "limits/disk_survey.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/amount.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/path.h"

enum {
	MOST_DEPTH = 128, /* each level holds a descriptor */
	NAMES_PER_PAUSE = 4096,
};

struct walk {
	uint64_t since_ns;
	struct disk_changes *changes;
	struct disk_pause pause;
	uint64_t names;
};

static bool is_since(const struct walk *walk, struct statx_timestamp time)
{
	return time.tv_sec >= 0 &&
	       (uint64_t)time.tv_sec * 1000000000 + time.tv_nsec >= walk->since_ns;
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
static void count(const struct walk *walk, int dir_fd, const char *name, const struct statx *info)
{
	const bool is_new = (info->stx_mask & STATX_BTIME) && is_since(walk, info->stx_btime);
	const uint64_t bytes = most(info->stx_blocks * 512, DISK_INODE_BYTES);
	const uint64_t names = S_ISDIR(info->stx_mode) ? 1 : most(info->stx_nlink, 1);
	*(is_new ? &walk->changes->new_bytes : &walk->changes->old_bytes) += bytes / names;
	walk->changes->unwritten_bytes += find_unwritten(dir_fd, name, info, bytes) / names;
}

static DIR *open_folder(int dir_fd, const char *name)
{
	AUTO_CLOSE int fd = openat(dir_fd, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	return fd < 0 ? NULL : file_open_dir(fd, ".");
}

/* The job goes on meanwhile, so anything may be gone or replaced. Returns 0, or -1 with errno. */
static int visit(struct walk *walk, int dir_fd, const char *name, unsigned depth)
{
	if (++walk->names % NAMES_PER_PAUSE == 0 && walk->pause.should_stop &&
	    walk->pause.should_stop(walk->pause.context)) {
		errno = ECANCELED;
		return -1;
	}
	struct statx info;
	if (statx(dir_fd, name, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT,
		  STATX_BASIC_STATS | STATX_BTIME, &info) < 0) {
		walk->changes->has_gaps |= errno == EACCES;
		return path_is_unusable(errno) || errno == ESTALE ? 0 : -1;
	}
	if (depth && (info.stx_attributes & STATX_ATTR_MOUNT_ROOT))
		return 0;
	const bool has_changed = is_since(walk, info.stx_ctime);
	if (has_changed)
		count(walk, dir_fd, name, &info);
	if (!S_ISDIR(info.stx_mode))
		return 0;
	if (depth == MOST_DEPTH) {
		walk->changes->has_gaps = true;
		return 0;
	}

	AUTO_CLOSEDIR DIR *dir = open_folder(dir_fd, name);
	if (!dir) {
		walk->changes->has_gaps |= has_changed && errno == EACCES;
		return path_is_unusable(errno) || errno == ESTALE ? 0 : -1;
	}
	for (const struct dirent *item; (item = file_next_entry(dir));)
		if (visit(walk, dirfd(dir), item->d_name, depth + 1) < 0)
			return -1;
	return errno && errno != ENOENT ? -1 : 0;
}

int disk_survey(const char *path, uint64_t since_ns, struct disk_changes *changes,
		struct disk_pause pause, struct error *err)
{
	if (visit(&(struct walk){ since_ns, changes, pause, 0 }, AT_FDCWD, path, 0) < 0)
		return error_set(err, errno, "cannot measure what the jail has added to %s", path);
	return 0;
}
