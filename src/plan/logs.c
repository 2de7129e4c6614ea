#include "plan/logs.h"

#include <fcntl.h>
#include <sys/file.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/home.h"
#include "base/path.h"
#include "base/text.h"

/* Each path has a NUL after it. */
#define LIST "audit-logs"

enum {
	LIST_BYTES_MAX = 64 << 20
};

int logs_list(struct pool *pool, const char *dir, struct strings *paths, struct error *err)
{
	struct bytes list = { 0 };
	*paths = (struct strings){ 0 };
	if (dir && file_read_regular(pool, AT_FDCWD, path_join(pool, dir, LIST), LIST_BYTES_MAX,
				     &list, err) < 0)
		return path_is_unusable(err->code) ? 0 : -1;
	*paths = text_split(pool, list);
	VECTOR_KEEP(path, paths, **path == '/');
	return 0;
}

bool logs_is_log(const char *path)
{
	char start[sizeof(LOGS_RECORD_START)] = "";
	struct stat info;
	AUTO_CLOSE int fd = path_open_exact(AT_FDCWD, path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
	if (fd < 0 || fstat(fd, &info) < 0)
		return !path_is_unusable(errno) || errno == EACCES;
	return S_ISREG(info.st_mode) &&
	       (read(fd, start, sizeof(start) - 1) <= 0 || text_starts(LOGS_RECORD_START, start));
}

int logs_add(struct pool *pool, const char *path, struct error *err)
{
	const char *const dir = home_state_dir(pool);
	struct strings paths;
	if (!dir)
		return error_set(err, 0, "there is no state folder");
	if (logs_list(pool, dir, &paths, err) < 0)
		return -1;
	if (text_is_listed(&paths, path))
		return 0;

	AUTO_CLOSE int dir_fd =
		home_make_dir(pool, dir) < 0 ? -1 : open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (dir_fd < 0 || TEMP_FAILURE_RETRY(flock(dir_fd, LOCK_EX)) < 0)
		return error_set(err, errno, "cannot write in %s", dir);
	if (logs_list(pool, dir, &paths, err) < 0)
		return -1;
	VECTOR_KEEP(known, &paths, !text_equal(*known, path) && logs_is_log(*known));
	VECTOR_PUSH(pool, &paths, path);
	return file_replace(pool, dir_fd, LIST, text_join(pool, &paths, "", '\0'), err);
}
