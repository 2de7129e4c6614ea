#include "run/watch.h"

#include <errno.h>
#include <fcntl.h>

#include "base/cleanup.h"
#include "base/file.h"

/* A rename drops the mounts on a file before it moves the name. Reading the folder waits for it. */
static void await_renames(const struct view *view)
{
	VECTOR_EACH(guard, &view->guards) {
		AUTO_POOL struct pool pool = { 0 };
		AUTO_CLOSEDIR DIR *dir = file_open_dir(AT_FDCWD, path_parent(&pool, guard->path));
		if (dir)
			file_next_entry(dir);
	}
}

static int check_guards(const struct view *view, struct error *err)
{
	VECTOR_EACH(guard, &view->guards) {
		struct stat info;
		const int code = lstat(guard->path, &info) < 0 ? errno : 0;
		if (code && code != ENOENT && code != ENOTDIR)
			return error_set(
				err, code,
				"the jail was stopped, because %s can no longer be watched",
				guard->path);
		if (code || !path_same_file(&info, &guard->info))
			return error_set(
				err, 0,
				"%s was replaced or removed on the host, so it was no longer "
				"%s and the jail was stopped; run the command again",
				guard->path, guard->kind == GUARD_HIDE ? "hidden" : "protected");
	}
	return 0;
}

int watch_check(const struct view *view, bool mounts_changed, struct error *err)
{
	const int result = check_guards(view, err);
	if (result < 0 || !mounts_changed)
		return result;
	await_renames(view);
	if (check_guards(view, err) < 0)
		return -1;
	/* The new file can get the old one's inode number. */
	return error_set(err, 0,
			 "a path that was mounted in the jail was replaced or removed on the "
			 "host, so the jail was stopped; run the command again");
}
