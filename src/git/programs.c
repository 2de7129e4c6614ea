/* Seals every path in a jail's reach that git's settings make git on the host read or run. */
#include <errno.h>
#include <unistd.h>

#include "base/text.h"
#include "git/read.h"
#include "git/scripts.h"
#include "git/surveyor.h"

static void seal(struct surveyor *surveyor, const char *path, const char *what)
{
	surveyor_seal(
		surveyor, path,
		pool_printf(surveyor->pool,
			    "git on the host would use %s as %s, and the jail could create it; "
			    "create it first, remove the setting, or use --task read",
			    path, what));
}

/*
 * For a path that the host can do without. Returns true if it is missing and needs no seal: it is
 * in the task dir, and if the jail makes it there, it is dropped or set aside.
 */
static bool leave_to_disarm(struct surveyor *surveyor, const char *path)
{
	struct resolved found;
	struct error missing;
	if (surveyor->reach->policy->fs.task.value == TASK_REVIEW ||
	    path_resolve(surveyor->pool, path, &found, &missing) == 0 || missing.code != ENOENT ||
	    found.links.count || !path_within(found.path, surveyor->reach->task_dir))
		return false;
	VECTOR_PUSH(surveyor->pool, &surveyor->out->programs, path);
	return true;
}

int programs_seal_hooks(struct surveyor *surveyor, const char *dir, struct error *err)
{
	struct resolved resolved;
	struct git_names hooks = { 0 };
	seal(surveyor, dir, "its hook folder");
	if (!surveyor_resolve(surveyor, dir, &resolved) || !S_ISDIR(resolved.info.st_mode))
		return 0;
	if (gitread_folder(surveyor->pool, resolved.path, &hooks, err) < 0)
		return -1;
	VECTOR_EACH(hook, &hooks)
		if (hook->type == S_IFLNK)
			seal(surveyor, path_join(surveyor->pool, resolved.path, hook->name),
			     "a hook");
	return 0;
}

void programs_seal_files(struct surveyor *surveyor, const struct git_config *config)
{
	VECTOR_EACH(path, &config->files)
		seal(surveyor, *path, "an included configuration file");
	VECTOR_EACH(path, &config->optional_files)
		if (!leave_to_disarm(surveyor, *path))
			seal(surveyor, *path, "an included configuration file");
}

static bool is_hooks_path(const struct git_setting *setting)
{
	return gitconfig_is(setting, "core", "hookspath") && setting->value[0];
}

static int seal_hooks_path(struct surveyor *surveyor, const char *value, const char *work_tree,
			   struct error *err)
{
	const char *const dir = includes_expand(surveyor, work_tree, value, err);
	if (!dir)
		return -1;
	/* A folder that the user names for every repository need not be in each nested one. */
	const bool is_nested = !path_within(surveyor->reach->task_dir, work_tree);
	if (!text_starts(value, GIT_OPTIONAL))
		return is_nested && leave_to_disarm(surveyor, dir)
			       ? 0
			       : programs_seal_hooks(surveyor, dir, err);

	/* Before version 2.52, git takes the prefix as part of the name. */
	const char *const literal = path_join(surveyor->pool, work_tree, value);
	if (access(literal, F_OK) < 0)
		leave_to_disarm(surveyor, literal);
	else if (programs_seal_hooks(surveyor, literal, err) < 0)
		return -1;
	return leave_to_disarm(surveyor, dir) ? 0 : programs_seal_hooks(surveyor, dir, err);
}

static int seal_scripts(struct surveyor *surveyor, const struct git_setting *setting,
			const char *work_tree, struct error *err)
{
	const struct named_scripts scripts = scripts_of(surveyor->pool, setting);
	VECTOR_EACH(script, &scripts) {
		struct stat info;
		if (script->path[0] == '~' && !script->is_certain)
			continue;
		const char *const path = includes_expand(surveyor, work_tree, script->path, err);
		if (!path)
			return -1;
		if (stat(path, &info) == 0
			    ? S_ISREG(info.st_mode) &&
				      (script->is_certain || info.st_mode & S_IXUSR)
			    : (errno != ENOENT && script->is_certain && errno != ENAMETOOLONG) ||
				      (scripts_is_needed(setting, script) &&
				       !leave_to_disarm(surveyor, path)))
			seal(surveyor, path,
			     pool_printf(surveyor->pool, "a program (%s.%s)", setting->section,
					 setting->key));
	}
	return 0;
}

int programs_seal(struct surveyor *surveyor, const struct git_settings *settings,
		  const char *work_tree, struct error *err)
{
	VECTOR_EACH(setting, settings)
		if (is_hooks_path(setting)
			    ? seal_hooks_path(surveyor, setting->value, work_tree, err) < 0
			    : seal_scripts(surveyor, setting, work_tree, err) < 0)
			return -1;
	return 0;
}

static void note_if_relative(struct surveyor *surveyor, const char *path)
{
	if (!strchr("/~", path[0]))
		VECTOR_PUSH(surveyor->pool, &surveyor->out->programs, path);
}

void programs_note_relative(struct surveyor *surveyor, const struct git_settings *settings)
{
	VECTOR_EACH(setting, settings) {
		const struct named_scripts scripts = scripts_of(surveyor->pool, setting);
		VECTOR_EACH(script, &scripts)
			if (scripts_is_needed(setting, script))
				note_if_relative(surveyor, script->path);
		if (is_hooks_path(setting))
			note_if_relative(surveyor, setting->value);
		if (is_hooks_path(setting) && text_starts(setting->value, GIT_OPTIONAL))
			note_if_relative(surveyor, setting->value + strlen(GIT_OPTIONAL));
	}
}
