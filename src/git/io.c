#include "git/io.h"

#include <fcntl.h>

#include "base/cleanup.h"

enum {
	MAX_DEPTH = 400,
	MAX_TEXT_BYTES = 256 << 20
};

/* NOLINTNEXTLINE(misc-no-recursion): folders nest, to a bounded depth. */
static int walk_item(const struct gitio_walk *walk, struct gitio_item item, unsigned depth,
		     struct error *err)
{
	if (fstatat(item.dir_fd, item.name, &item.info, AT_SYMLINK_NOFOLLOW) < 0)
		return errno == ENOENT ? 0 : error_set(err, errno, "cannot examine %s", item.path);
	const int wanted = walk->visit(walk->context, &item, err);
	if (wanted <= 0 || !S_ISDIR(item.info.st_mode))
		return wanted < 0 ? -1 : 0;
	if (depth == MAX_DEPTH)
		return error_set(err, 0, "folders nest more than %d deep in %.200s", MAX_DEPTH,
				 item.path);

	AUTO_CLOSE int fd = path_open_exact(item.dir_fd, item.name, O_PATH | O_DIRECTORY);
	AUTO_CLOSEDIR DIR *dir = fd < 0 ? NULL : file_open_dir(fd, ".");
	if (!dir)
		return errno == ENOENT ? 0 : error_set(err, errno, "cannot list %s", item.path);
	for (const struct dirent *found; (found = file_next_entry(dir));) {
		const struct gitio_item inner = {
			.dir_fd = fd,
			.name = found->d_name,
			.path = path_join(walk->pool, item.path, found->d_name),
		};
		if (walk_item(walk, inner, depth + 1, err) < 0)
			return -1;
	}
	return errno ? error_set(err, errno, "cannot list %s", item.path) : 0;
}

int gitio_walk(const struct gitio_walk *walk, int dir_fd, const char *path, struct error *err)
{
	AUTO_CLOSE int fd =
		path_open_exact(dir_fd, path_parent(walk->pool, path), O_PATH | O_DIRECTORY);
	if (fd < 0)
		return errno == ENOENT || errno == ENOTDIR || errno == ELOOP
			       ? 0
			       : error_set(err, errno, "cannot reach %s", path);
	return walk_item(walk,
			 (struct gitio_item){ .dir_fd = fd, .name = path_name(path), .path = path },
			 0, err);
}

int gitio_open(int dir_fd, const char *path)
{
	/* Opening a device can have effects, so the type is settled first. */
	struct stat info;
	AUTO_CLOSE int fd = path_open_exact(dir_fd, path, O_PATH);
	if (fd < 0 || fstat(fd, &info) < 0)
		return -1;
	if (!S_ISREG(info.st_mode)) {
		errno = EINVAL;
		return -1;
	}
	return open(path_of_fd(fd).text, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

int gitio_read(struct pool *pool, int dir_fd, const char *path, struct bytes *text,
	       struct error *err)
{
	*text = (struct bytes){ pool_strdup(pool, ""), 0 };
	AUTO_CLOSE int fd = gitio_open(dir_fd, path);
	if (fd >= 0)
		return file_read_fd(pool, fd, path, MAX_TEXT_BYTES, text, err) < 0 ? -1 : 1;
	if (errno == EINVAL || errno == ELOOP)
		return error_set(err, 0, "%s is not a regular file", path);
	return errno == ENOENT ? 0 : error_set(err, errno, "cannot read %s", path);
}

int gitio_write(int dir_fd, const char *path, struct bytes content, struct error *err)
{
	AUTO_CLOSE int fd = path_open_exact(dir_fd, path, O_WRONLY | O_CREAT | O_EXCL);
	if (fd < 0 || fchmod(fd, 0644) < 0 || file_write_all(fd, content.data, content.size) < 0)
		return error_set(err, errno, "cannot write %s", path);
	return 0;
}
