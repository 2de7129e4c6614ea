#include "git/files.h"

#include <fcntl.h>
#include <limits.h>

#include "base/cleanup.h"
#include "base/text.h"

enum {
	MAX_DEPTH = 400
};

int gitfile_open(int dir_fd, const char *path, struct stat *info)
{
	/* Opening a device can have effects, so the type is checked first. */
	AUTO_CLOSE int fd = path_open_exact(dir_fd, path, O_PATH | O_NOFOLLOW);
	if (fd < 0 || fstat(fd, info) < 0)
		return -1;
	if (!S_ISREG(info->st_mode)) {
		errno = EINVAL;
		return -1;
	}
	return open(path_of_fd(fd).text, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

int gitfile_read(struct pool *pool, int dir_fd, const char *path, size_t max_size,
		 struct bytes *text, struct error *err)
{
	struct stat info = { .st_size = -1 };
	*text = (struct bytes){ pool_strdup(pool, ""), 0 };
	AUTO_CLOSE int fd = gitfile_open(dir_fd, path, &info);
	if (fd < 0 && (errno == ENOENT || errno == EINVAL))
		return 0;
	/* The files of /proc have the size 0, and reading one can have effects. */
	if (info.st_size == 0)
		return 1;
	if (fd < 0)
		return error_set(err, errno, "cannot read %s", path);
	return file_read_fd(pool, fd, path, max_size, text, err) < 0 ? -1 : 1;
}

int gitfile_write(int dir_fd, const char *path, struct bytes content, struct error *err)
{
	AUTO_CLOSE int fd = path_open_exact(dir_fd, path, O_WRONLY | O_CREAT | O_EXCL);
	if (fd < 0 || fchmod(fd, 0644) < 0 || file_write_all(fd, content.data, content.size) < 0)
		return error_set(err, errno, "cannot write %s", path);
	return 0;
}

DIR *gitfile_open_folder(int dir_fd, const char *path)
{
	AUTO_CLOSE int fd = path_open_exact(dir_fd, path, O_RDONLY | O_DIRECTORY);
	DIR *const dir = fd < 0 ? NULL : fdopendir(fd);
	if (dir)
		fd_take(&fd);
	return dir;
}

int gitfile_list(struct pool *pool, const char *dir, struct git_names *names, struct error *err)
{
	AUTO_CLOSEDIR DIR *stream = gitfile_open_folder(AT_FDCWD, dir);
	*names = (struct git_names){ 0 };
	if (!stream && (errno == ENOENT || errno == ENOTDIR))
		return 0;
	for (const struct dirent *item; stream && (item = file_next_entry(stream));) {
		mode_t type;
		if (file_entry_type(stream, item, &type) == 0)
			VECTOR_PUSH(pool, names,
				    (struct git_name){ pool_strdup(pool, item->d_name), type });
		else if (!path_is_unusable(errno))
			return error_set(err, errno, "cannot examine %s/%s", dir, item->d_name);
	}
	return errno ? error_set(err, errno, "cannot list %s", dir) : 0;
}

/* `parent_fd` is the folder that holds `path`. */
/* NOLINTNEXTLINE(misc-no-recursion): folders nest, to a bounded depth. */
static int add_tree(struct pool *pool, int parent_fd, const char *path, unsigned depth,
		    const struct strings *skipped, struct git_files *files, struct error *err)
{
	struct git_file file = { .path = path };
	if (path_within_any(path, skipped))
		return 0;
	if (fstatat(parent_fd, path_name(path), &file.info, AT_SYMLINK_NOFOLLOW) < 0)
		return errno == ENOENT ? 0 : error_set(err, errno, "cannot examine %s", path);
	VECTOR_PUSH(pool, files, file);
	if (!S_ISDIR(file.info.st_mode))
		return 0;
	if (depth == MAX_DEPTH)
		return error_set(err, 0, "folders nest more than %d deep in %.200s", MAX_DEPTH,
				 path);

	AUTO_CLOSEDIR DIR *dir = gitfile_open_folder(parent_fd, path_name(path));
	for (const struct dirent *item; dir && (item = file_next_entry(dir));)
		if (add_tree(pool, dirfd(dir), path_join(pool, path, item->d_name), depth + 1,
			     skipped, files, err) < 0)
			return -1;
	return errno && errno != ENOENT ? error_set(err, errno, "cannot list %s", path) : 0;
}

int gitfile_list_tree(struct pool *pool, int dir_fd, const char *path, struct strings skipped,
		      struct git_files *files, struct error *err)
{
	*files = (struct git_files){ 0 };
	AUTO_CLOSE int fd = path_open_exact(dir_fd, path_parent(pool, path), O_PATH | O_DIRECTORY);
	if (fd >= 0)
		return add_tree(pool, fd, path, 0, &skipped, files, err);
	if (errno == ENOENT || errno == ENOTDIR || errno == ELOOP)
		return 0;
	return error_set(err, errno, "cannot reach %s", path);
}

int gitfile_read_pointer(struct pool *pool, const char *file, const char *prefix,
			 const char **named, struct error *err)
{
	struct resolved found;
	struct bytes text;
	*named = NULL;
	if (path_resolve(pool, file, &found, err) < 0 ||
	    gitfile_read(pool, AT_FDCWD, found.path, (size_t)2 * PATH_MAX, &text, err) < 0)
		return -1;
	while (text.size && (text.data[text.size - 1] == '\n' || text.data[text.size - 1] == '\r'))
		text.data[--text.size] = '\0';
	if (text_starts(text.data, prefix) && text.size > strlen(prefix))
		*named = path_join(pool, path_parent(pool, file), text.data + strlen(prefix));
	return 0;
}

int gitfile_find_git_dir(struct pool *pool, const char *work_tree, const char **git_dir,
			 struct error *err)
{
	const char *named = NULL;
	struct resolved found;
	int result = path_resolve_below(pool, &(struct resolved){ .path = work_tree }, ".git",
					&found, err);
	if (result == 0 && S_ISREG(found.info.st_mode))
		result = gitfile_read_pointer(pool, path_join(pool, work_tree, ".git"),
					      "gitdir: ", &named, err);
	if (named)
		result = path_resolve(pool, named, &found, err);
	*git_dir = result == 0 && S_ISDIR(found.info.st_mode) ? found.path : NULL;
	return result == 0 || path_is_unusable(err->code) || err->code == EFBIG ? 0 : -1;
}

const char *gitfile_git_dir(struct pool *pool, const char *work_tree)
{
	const char *git_dir;
	gitfile_find_git_dir(pool, work_tree, &git_dir, ERROR_IGNORED);
	return git_dir;
}

static bool may_have(struct pool *pool, const char *dir, const char *name)
{
	struct stat info;
	return lstat(path_join(pool, dir, name), &info) == 0 || !path_is_unusable(errno);
}

bool gitfile_is_git_dir(struct pool *pool, const char *dir)
{
	return may_have(pool, dir, "HEAD") &&
	       (may_have(pool, dir, "commondir") ||
		(may_have(pool, dir, "objects") && may_have(pool, dir, "refs")));
}

const char *git_enclosing_work_tree(struct pool *pool, const char *dir)
{
	while (dir[1]) {
		dir = path_parent(pool, dir);
		if (may_have(pool, dir, ".git"))
			return dir;
	}
	return NULL;
}
