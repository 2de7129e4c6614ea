#include "git/surveyor.h"

#include <errno.h>

#include "git/read.h"

bool surveyor_holds(const struct strings *dirs, const char *path)
{
	VECTOR_EACH(dir, dirs)
		if (path_within(path, *dir))
			return true;
	return false;
}

const char *surveyor_shown_at(const struct surveyor *surveyor, const char *path)
{
	const struct git_reach *const reach = surveyor->reach;
	return path_within(path, reach->task_dir)
		       ? path_rebase(surveyor->pool, path, reach->task_dir, reach->task_target)
		       : path;
}

void surveyor_note_failure(struct surveyor *surveyor, const struct error *err)
{
	if (!surveyor->out->failure && err->code && err->code != EFBIG &&
	    !path_is_unusable(err->code))
		surveyor->out->failure = pool_strdup(surveyor->pool, err->text);
}

bool surveyor_resolve(struct surveyor *surveyor, const char *path, struct resolved *out)
{
	struct pool *const pool = surveyor->pool;
	struct error err;
	if (path_resolve(pool, path, out, &err) == 0)
		return true;
	surveyor_note_failure(surveyor, &err);
	if (err.code == ENOENT || err.code == ENOTDIR)
		return false;
	const char *const refusal =
		pool_printf(pool, "%s, so it cannot be kept read-only; check the mode of %s",
			    err.text, path_parent(pool, out->path));
	VECTOR_PUSH(pool, &surveyor->out->closed, (struct git_seal){ out->path, refusal });
	return false;
}

bool surveyor_follow(struct surveyor *surveyor, const char *file, const char *prefix,
		     const char **named, struct resolved *out)
{
	struct error err;
	if (gitread_pointer(surveyor->pool, file, prefix, named, &err) < 0)
		surveyor_note_failure(surveyor, &err);
	return *named && surveyor_resolve(surveyor, *named, out);
}

void surveyor_seal(struct surveyor *surveyor, const char *path, const char *refusal)
{
	VECTOR_PUSH(surveyor->pool, &surveyor->out->seals, (struct git_seal){ path, refusal });
}
