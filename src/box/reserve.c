#include "box/reserve.h"

#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/cleanup.h"

#define RESERVE "reserve"

enum {
	RESERVE_BYTES = 512 << 10,
	/* It is given up in parts, in case a job that is still running takes the first at once. */
	PART_BYTES = RESERVE_BYTES / 2,
	PLENTY_BYTES = RESERVE_BYTES * 4,
};

void reserve_adjust(int box_fd)
{
	struct statvfs disk;
	struct stat info;
	if (fstatvfs(box_fd, &disk) < 0)
		return;
	const uint64_t free_bytes = (uint64_t)disk.f_bavail * disk.f_frsize;
	const off_t held = fstatat(box_fd, RESERVE, &info, 0) == 0 ? info.st_size : 0;
	const bool gives = held > 0 && free_bytes < PART_BYTES / 2;
	if (!gives && (held >= RESERVE_BYTES || free_bytes < PLENTY_BYTES))
		return;
	AUTO_CLOSE int fd =
		openat(box_fd, RESERVE, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	if (fd < 0)
		return;
	/* A file system that cannot set room aside does without. */
	if (gives ? ftruncate(fd, held > PART_BYTES ? held - PART_BYTES : 0) < 0
		  : fallocate(fd, 0, 0, RESERVE_BYTES) < 0)
		unlinkat(box_fd, RESERVE, 0);
}
