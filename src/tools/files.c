#include "tools/files.h"

#include <fcntl.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "tools/guard.h"

int files_open(const struct file_target *target, struct error *err)
{
	struct stat info;
	AUTO_CLOSE int fd = openat(target->dir_fd, target->name,
				   O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (fd < 0 || fstat(fd, &info) < 0)
		return error_set(err, errno, "cannot read %s", target->path);
	if (!S_ISREG(info.st_mode))
		return error_set(err, 0, "%s is not a regular file", target->path);
	return fd_take(&fd);
}

int files_run(struct pool *pool, const char *task_dir, const char *const *words, struct error *err)
{
	const char *inner;
	struct bytes input = { 0 };
	const bool is_view = words[0] && text_equal(words[0], "view");
	if (!words[0] || !words[1] || (is_view && (!words[2] || !words[3])))
		return error_set(err, 0, "use sbxrun view, create or edit");
	if (guard_resolve(pool, task_dir, words[1], &inner, err) < 0 ||
	    (!is_view &&
	     file_read_fd(pool, STDIN_FILENO, "the text", FILES_BYTES_MAX, &input, err) < 0))
		return -1;

	const bool is_create = text_equal(words[0], "create");
	if (is_create && text_ends(words[1], "/"))
		return error_set(err, 0, "%s names a folder; give a file's name", words[1]);
	AUTO_CLOSE int dir_fd = guard_open_parent(pool, task_dir, inner, is_create, err);
	const struct file_target target = { pool, words[1], dir_fd, path_name(inner), task_dir };
	if (dir_fd < 0)
		return -1;
	if (is_view)
		return files_view(&target, strtoull(words[2], NULL, 10),
				  strtoull(words[3], NULL, 10), err);
	if (is_create)
		return files_create(&target, input, err);
	const size_t length = strlen(input.data);
	return files_edit(&target, input.data, input.data + length + (length < input.size), err);
}
