#include "box/repository_origin.h"

#include <errno.h>
#include <fcntl.h>

#include "base/text.h"
#include "box/repository_files.h"
#include "jail/gitfiles.h"
#include "jail/grants.h"
#include "jail/seal.h"

static const char *find_own(struct pool *pool, struct origin *origin)
{
	struct git_reader reader = { .pool = pool, .view = &origin->view };
	struct resolved git_dir;
	const char *named;
	const char *const common = origin->layout.common_dir;
	if (!gitfiles_follow(&reader, path_join(pool, origin->view.task_source, ".git"),
			     "gitdir: ", &named, &git_dir) ||
	    !path_within(git_dir.path, common) || text_equal(git_dir.path, common))
		return "";
	return pool_printf(pool, "%s/", git_dir.path + strlen(common) + 1);
}

int origin_find(struct pool *pool, const struct policy *policy, struct origin *origin,
		struct error *err)
{
	/* The repository is the same whatever a jail may do with the task dir. */
	struct policy reading = *policy;
	reading.fs.task.value = TASK_READ;
	reading.fs.ro = reading.fs.rw = reading.fs.device = (struct policy_list){ 0 };

	struct git_summary summary = { 0 };
	*origin = (struct origin){ 0 };
	if (grants_add(pool, &reading, &origin->view, err) < 0 ||
	    seal_add(pool, &reading, &origin->view, err) < 0 ||
	    git_add(pool, &reading, &origin->view, &summary, err) < 0)
		return -1;
	if (origin->view.failure)
		return error_set(err, 0, "%s", origin->view.failure);
	origin->layout = summary.layout;
	origin->is_hidden =
		summary.is_shown && gitbox_is_guarded(&origin->view, &origin->layout,
						      origin->layout.common_dir, GUARD_HIDE);
	if (!summary.is_shown || origin->is_hidden)
		return 0;

	origin->own = find_own(pool, origin);
	origin->head = pool_printf(pool, "%sHEAD", origin->own);
	VECTOR_EACH(part, &origin->layout.parts)
		if (part->kind == ENTRY_FILE && text_equal(part->target, "config") &&
		    gitconfig_parse(pool, text_bytes(part->source), &origin->config, err) < 0)
			return -1;
	return 1;
}

const char *origin_setting(const struct origin *origin, const char *section, const char *key)
{
	const char *value = "";
	VECTOR_EACH(setting, &origin->config)
		if (gitconfig_is(setting, section, key))
			value = setting->value;
	return value;
}

const char *origin_object_format(const struct origin *origin)
{
	return text_equal(origin_setting(origin, "extensions", "objectformat"), "sha256") ? "sha256"
											  : "sha1";
}

int origin_open(const struct origin *origin, struct error *err)
{
	const int fd = path_open_exact(AT_FDCWD, origin->layout.common_dir, O_PATH | O_DIRECTORY);
	return fd < 0 ? error_set(err, errno, "cannot open %s", origin->layout.common_dir) : fd;
}
