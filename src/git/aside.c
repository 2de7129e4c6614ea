#include "git/aside.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "policy/autorun.h"

void aside_note_failure(struct disarming *work, const struct error *err)
{
	if (!work->failure.text[0])
		work->failure = *err;
}

/* Returns false if there is nothing below `path` to go on to. */
static bool lend_rights(struct disarming *work, const char *path)
{
	struct stat info;
	AUTO_CLOSE int fd = path_open_exact(AT_FDCWD, path, O_PATH);
	if (fd < 0 || fstat(fd, &info) < 0)
		return false;
	const mode_t needed = S_ISDIR(info.st_mode) ? S_IRWXU : S_IRUSR;
	if ((info.st_mode & needed) != needed && info.st_uid == geteuid() &&
	    chmod(path_of_fd(fd).text, info.st_mode | needed) == 0)
		VECTOR_PUSH(work->pool, &work->lent,
			    (struct lent_mode){ pool_strdup(work->pool, path),
						info.st_mode & ALLPERMS });
	return S_ISDIR(info.st_mode);
}

void aside_unlock(struct disarming *work, const char *path)
{
	AUTO_POOL struct pool pool = { 0 };
	char *const part = pool_printf(&pool, "%s/", path_normalize(&pool, path));
	for (char *slash = part; (slash = strchr(slash + 1, '/')); *slash = '/') {
		*slash = '\0';
		if (gitfacts_is_writable(work->facts, part) && !lend_rights(work, part))
			return;
	}
}

void aside_relock(struct disarming *work)
{
	while (work->lent.count) {
		const struct lent_mode *const lent = &work->lent.items[--work->lent.count];
		AUTO_CLOSE int fd = path_open_exact(AT_FDCWD, lent->path, O_PATH);
		if (fd >= 0)
			chmod(path_of_fd(fd).text, lent->mode);
	}
}

int aside_resolve(struct disarming *work, const char *path, struct resolved *out, struct error *err)
{
	aside_unlock(work, path);
	const int result = path_resolve(work->pool, path, out, err);
	VECTOR_EACH(link, &out->links)
		if (gitfacts_is_writable(work->facts, link->path) ||
		    path_within(link->path, "/proc"))
			return error_set(err, ELOOP, "cannot use %s", path);
	return result;
}

bool aside_move(struct disarming *work, const char *path, const char *reason)
{
	struct pool *const pool = work->pool;
	const char *const dir = path_parent(pool, path), *const name = path_name(path);
	if (!gitfacts_is_writable(work->facts, path))
		return false;
	aside_unlock(work, dir);
	AUTO_CLOSE int dir_fd = path_open_exact(AT_FDCWD, dir, O_PATH | O_DIRECTORY);
	const char *const aside = dir_fd < 0 ? NULL : autorun_choose_name(pool, dir_fd, name);
	if (!aside || renameat(dir_fd, name, dir_fd, aside) < 0) {
		struct error err;
		error_format(&err, errno, "cannot set %s aside, although %s", path, reason);
		if (err.code != ENOENT)
			aside_note_failure(work, &err);
		return false;
	}
	VECTOR_EACH(lent, &work->lent)
		if (path_within(lent->path, path))
			lent->path =
				path_rebase(pool, lent->path, path, path_join(pool, dir, aside));
	VECTOR_PUSH(pool, work->notes,
		    (struct git_note){ path, pool_printf(pool,
							 "%s, so it is now %s; read it before you "
							 "rename it back",
							 reason, aside) });
	return true;
}
