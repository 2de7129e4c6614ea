/* Adds to the rules of a summary. */
#include <errno.h>

#include "git/scan_steps.h"

const char *git_path_in_jail(struct pool *pool, const struct git_summary *git, const char *path)
{
	return path_within(path, git->reach.task_dir)
		       ? path_rebase(pool, path, git->reach.task_dir, git->reach.task_target)
		       : path;
}

void scan_add_rule(struct scan *scan, enum git_rule_kind kind, const struct resolved *file,
		   const char *text)
{
	VECTOR_PUSH(scan->pool, &scan->out->rules, (struct git_rule){ kind, *file, text });
}

void scan_seal(struct scan *scan, const char *path, const char *refusal)
{
	scan_add_rule(scan, GIT_SEAL, &(struct resolved){ .path = path }, refusal);
}

void scan_note_failure(struct scan *scan, const struct error *err)
{
	if (!scan->out->failure && err->code && err->code != EFBIG && !path_is_unusable(err->code))
		scan->out->failure = pool_strdup(scan->pool, err->text);
}

bool scan_resolve(struct scan *scan, const char *path, struct resolved *out)
{
	struct error err;
	if (path_resolve(scan->pool, path, out, &err) == 0)
		return true;
	scan_note_failure(scan, &err);
	if (err.code != ENOENT && err.code != ENOTDIR)
		scan_add_rule(
			scan, GIT_REFUSE, out,
			pool_printf(scan->pool,
				    "%s, so it cannot be kept read-only; check the mode of %s",
				    err.text, path_parent(scan->pool, out->path)));
	return false;
}

bool scan_follow(struct scan *scan, const char *file, const char *prefix, const char **named,
		 struct resolved *out)
{
	struct error err;
	if (gitfile_read_pointer(scan->pool, file, prefix, named, &err) < 0)
		scan_note_failure(scan, &err);
	return *named && scan_resolve(scan, *named, out);
}
