#include "run/watch.h"

#include <errno.h>

int watch_check(const struct view *view, bool mounts_changed, struct error *err)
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
	/* The new file can get the old one's inode number. */
	if (mounts_changed)
		return error_set(
			err, 0,
			"a path that was mounted in the jail was replaced or removed on the "
			"host, so the jail was stopped; run the command again");
	return 0;
}
