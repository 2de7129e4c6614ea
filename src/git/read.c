#include "git/read.h"

#include <fcntl.h>
#include <limits.h>

#include "base/cleanup.h"
#include "base/text.h"

int gitread_file(struct pool *pool, const struct resolved *file, size_t max_size,
		 struct bytes *text, struct error *err)
{
	*text = (struct bytes){ pool_strdup(pool, ""), 0 };
	if (!S_ISREG(file->info.st_mode) || file->info.st_size == 0)
		return 0;
	AUTO_CLOSE int fd = path_open_exact(AT_FDCWD, file->path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
	if (fd < 0)
		return error_set(err, errno, "cannot read %s", file->path);
	return file_read_fd(pool, fd, file->path, max_size, text, err);
}

int gitread_pointer(struct pool *pool, const char *file, const char *prefix, const char **named,
		    struct error *err)
{
	struct resolved resolved;
	struct bytes text;
	*named = NULL;
	if (path_resolve(pool, file, &resolved, err) < 0 ||
	    gitread_file(pool, &resolved, (size_t)2 * PATH_MAX, &text, err) < 0)
		return -1;
	while (text.size && (text.data[text.size - 1] == '\n' || text.data[text.size - 1] == '\r'))
		text.data[--text.size] = '\0';
	if (text_starts(text.data, prefix) && text.size > strlen(prefix))
		*named = path_join(pool, path_parent(pool, file), text.data + strlen(prefix));
	return 0;
}

int gitread_find_git_dir(struct pool *pool, const char *work_tree, const char **git_dir,
			 struct error *err)
{
	const char *named = NULL;
	struct resolved found;
	int result = path_resolve_below(pool, &(struct resolved){ .path = work_tree }, ".git",
					&found, err);
	if (result == 0 && S_ISREG(found.info.st_mode))
		result = gitread_pointer(pool, path_join(pool, work_tree, ".git"),
					 "gitdir: ", &named, err);
	if (named)
		result = path_resolve(pool, named, &found, err);
	*git_dir = result == 0 && S_ISDIR(found.info.st_mode) ? found.path : NULL;
	return result == 0 || path_is_unusable(err->code) || err->code == EFBIG ? 0 : -1;
}

const char *gitread_git_dir(struct pool *pool, const char *work_tree)
{
	const char *git_dir;
	struct error unknown;
	gitread_find_git_dir(pool, work_tree, &git_dir, &unknown);
	return git_dir;
}

/* True also if that cannot be told. */
static bool has(struct pool *pool, const char *dir, const char *name)
{
	struct stat info;
	return lstat(path_join(pool, dir, name), &info) == 0 || !path_is_unusable(errno);
}

bool gitread_is_git_dir(struct pool *pool, const char *dir)
{
	return has(pool, dir, "HEAD") && (has(pool, dir, "commondir") ||
					  (has(pool, dir, "objects") && has(pool, dir, "refs")));
}

int gitread_folder(struct pool *pool, const char *dir, struct git_names *names, struct error *err)
{
	AUTO_CLOSE int fd = path_open_exact(AT_FDCWD, dir, O_RDONLY | O_DIRECTORY);
	if (fd < 0 && (errno == ENOENT || errno == ENOTDIR))
		return 0;
	AUTO_CLOSEDIR DIR *stream = fd < 0 ? NULL : fdopendir(fd);
	if (!stream)
		return error_set(err, errno, "cannot list %s", dir);
	fd_take(&fd);

	for (const struct dirent *item; (item = file_next_entry(stream));) {
		mode_t type;
		if (file_entry_type(stream, item, &type) == 0)
			VECTOR_PUSH(pool, names,
				    (struct git_name){ pool_strdup(pool, item->d_name), type });
		else if (!path_is_unusable(errno))
			return error_set(err, errno, "cannot examine %s/%s", dir, item->d_name);
	}
	return errno ? error_set(err, errno, "cannot list %s", dir) : 0;
}
