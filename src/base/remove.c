#include "base/remove.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/path.h"

/* A folder this deep is moved to the top for a later round, which bounds stack and descriptors. */
enum {
	MAX_DEPTH = 32
};

struct removal {
	int top_fd;
	unsigned long lifted;
};

static int lift(struct removal *removal, int dir_fd, const char *name)
{
	for (;;) {
		char fresh[32];
		snprintf(fresh, sizeof(fresh), "lifted-%lu", removal->lifted++);
		if (renameat(dir_fd, name, removal->top_fd, fresh) == 0)
			return 0;
		if (errno != EEXIST && errno != ENOTEMPTY && errno != ENOTDIR)
			return -1;
	}
}

static int open_unlocked(int dir_fd, const char *name)
{
	struct stat info;
	AUTO_CLOSE int fd = path_open_exact(dir_fd, name, O_PATH | O_DIRECTORY);
	if (fd < 0 || fstat(fd, &info) < 0 ||
	    ((info.st_mode & S_IRWXU) != S_IRWXU && chmod(path_of_fd(fd).text, S_IRWXU) < 0))
		return -1;
	return fd_take(&fd);
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH. */
static int empty_folder(struct removal *removal, int fd, unsigned depth)
{
	AUTO_CLOSEDIR DIR *dir = file_open_dir(fd, ".");
	if (!dir)
		return -1;
	for (const struct dirent *item; (item = file_next_entry(dir));) {
		const char *const name = item->d_name;
		if (unlinkat(fd, name, 0) == 0 || errno == ENOENT)
			continue;
		AUTO_CLOSE int inner_fd = errno == EISDIR ? open_unlocked(fd, name) : -1;
		if (inner_fd < 0)
			return -1;
		if (depth == MAX_DEPTH ? lift(removal, fd, name) < 0
				       : empty_folder(removal, inner_fd, depth + 1) < 0 ||
						 unlinkat(fd, name, AT_REMOVEDIR) < 0)
			return -1;
	}
	return errno ? -1 : 0;
}

int remove_contents(int dir_fd, const char *name)
{
	AUTO_CLOSE int fd = open_unlocked(dir_fd, name);
	if (fd < 0)
		return -1;
	struct removal removal = { .top_fd = fd };
	unsigned long before;
	do {
		before = removal.lifted;
		if (empty_folder(&removal, fd, 0) < 0)
			return -1;
	} while (removal.lifted != before);
	return 0;
}

int remove_tree(int dir_fd, const char *name)
{
	if (unlinkat(dir_fd, name, 0) == 0 || errno == ENOENT)
		return 0;
	if (errno != EISDIR || remove_contents(dir_fd, name) < 0)
		return -1;
	return unlinkat(dir_fd, name, AT_REMOVEDIR);
}
