#include "git/aside.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "policy/autorun.h"

static size_t longest_holder(const struct strings *dirs, const char *path)
{
	size_t longest = 0;
	VECTOR_EACH(dir, dirs)
		if (path_within(path, *dir) && strlen(*dir) > longest)
			longest = strlen(*dir);
	return longest;
}

bool aside_is_writable(const struct aside *aside, const char *path)
{
	const size_t writable = longest_holder(&aside->writable, path);
	return writable && writable >= longest_holder(&aside->read_only, path);
}

void aside_note_failure(struct aside *aside, const struct error *err)
{
	if (!aside->failure.text[0])
		aside->failure = *err;
}

/* Returns false if there is nothing below `path` to go on to. */
static bool unlock_one(struct aside *aside, const char *path)
{
	struct stat info;
	AUTO_CLOSE int fd = path_open_exact(AT_FDCWD, path, O_PATH);
	if (fd < 0 || fstat(fd, &info) < 0)
		return false;
	const mode_t needed = S_ISDIR(info.st_mode) ? S_IRWXU : S_IRUSR;
	if ((info.st_mode & needed) != needed && info.st_uid == geteuid() &&
	    chmod(path_of_fd(fd).text, info.st_mode | needed) == 0)
		VECTOR_PUSH(aside->pool, &aside->modes,
			    (struct saved_mode){ pool_strdup(aside->pool, path),
						 info.st_mode & ALLPERMS });
	return S_ISDIR(info.st_mode);
}

void aside_unlock(struct aside *aside, const char *path)
{
	AUTO_POOL struct pool pool = { 0 };
	char *const part = pool_printf(&pool, "%s/", path_normalize(&pool, path));
	for (char *slash = part; (slash = strchr(slash + 1, '/')); *slash = '/') {
		*slash = '\0';
		if (aside_is_writable(aside, part) && !unlock_one(aside, part))
			return;
	}
}

int aside_finish(struct aside *aside, struct error *err)
{
	while (aside->modes.count) {
		const struct saved_mode *const saved = &aside->modes.items[--aside->modes.count];
		AUTO_CLOSE int fd = path_open_exact(AT_FDCWD, saved->path, O_PATH);
		if (fd >= 0)
			chmod(path_of_fd(fd).text, saved->mode);
	}
	*err = aside->failure;
	return err->text[0] ? -1 : 0;
}

int aside_resolve(struct aside *aside, const char *path, struct resolved *out, struct error *err)
{
	aside_unlock(aside, path);
	const int result = path_resolve(aside->pool, path, out, err);
	VECTOR_EACH(link, &out->links)
		if (aside_is_writable(aside, link->path) || path_within(link->path, "/proc"))
			return error_set(err, ELOOP, "cannot use %s", path);
	return result;
}

bool aside_move(struct aside *aside, const char *path, const char *reason)
{
	struct pool *const pool = aside->pool;
	const char *const dir = path_parent(pool, path), *const name = path_name(path);
	if (!aside_is_writable(aside, path))
		return false;
	aside_unlock(aside, dir);
	AUTO_CLOSE int dir_fd = path_open_exact(AT_FDCWD, dir, O_PATH | O_DIRECTORY);
	const char *const new_name = dir_fd < 0 ? NULL : autorun_choose_name(pool, dir_fd, name);
	if (!new_name || renameat(dir_fd, name, dir_fd, new_name) < 0) {
		struct error err;
		error_format(&err, errno, "cannot set %s aside, although %s", path, reason);
		if (err.code != ENOENT)
			aside_note_failure(aside, &err);
		return false;
	}
	VECTOR_EACH(saved, &aside->modes)
		if (path_within(saved->path, path))
			saved->path = path_rebase(pool, saved->path, path,
						  path_join(pool, dir, new_name));
	reason = pool_printf(pool, "%s, so it is now %s; read it before you rename it back", reason,
			     new_name);
	VECTOR_PUSH(pool, &aside->notes, (struct aside_note){ path, reason });
	return true;
}
