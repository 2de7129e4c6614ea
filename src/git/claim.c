#include "git/claim.h"

#include <fcntl.h>

#include "base/cleanup.h"
#include "base/path.h"

#define BYTE_COUNT (1L << 62)

static off_t byte_of(ino_t inode)
{
	return (off_t)(inode % BYTE_COUNT);
}

static int compare_inodes(const void *a, const void *b)
{
	const off_t first = byte_of(*(const ino_t *)a), second = byte_of(*(const ino_t *)b);
	return (first > second) - (first < second);
}

int claim_folder(const char *folder, struct claim_inodes *protected)
{
	AUTO_CLOSE int fd = path_open_exact(AT_FDCWD, folder, O_RDONLY | O_DIRECTORY);
	off_t start = 0;
	VECTOR_SORT(protected, compare_inodes);
	for (size_t i = 0; fd >= 0 && i <= protected->count; i++) {
		const off_t end = i < protected->count ? byte_of(protected->items[i]) : BYTE_COUNT;
		struct flock lock = { .l_type = F_RDLCK, .l_start = start, .l_len = end - start };
		if (end > start && fcntl(fd, F_OFD_SETLK, &lock) < 0)
			return -1;
		start = end + 1;
	}
	return fd_take(&fd);
}

bool claim_covers(const char *git_dir)
{
	AUTO_POOL struct pool pool = { 0 };
	struct stat info;
	if (stat(git_dir, &info) < 0)
		return true;
	for (const char *folder = git_dir; folder[1]; folder = path_parent(&pool, folder)) {
		struct flock lock = { .l_type = F_WRLCK,
				      .l_start = byte_of(info.st_ino),
				      .l_len = 1 };
		AUTO_CLOSE int fd = path_open_exact(AT_FDCWD, folder, O_RDONLY | O_DIRECTORY);
		/* A jail can take away the right to read a folder, but only one of the caller's. */
		struct stat owned;
		if (fd < 0 ? stat(folder, &owned) < 0 || owned.st_uid == geteuid()
			   : fcntl(fd, F_OFD_GETLK, &lock) < 0 || lock.l_type != F_UNLCK)
			return true;
	}
	return false;
}
