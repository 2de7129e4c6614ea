/* Makes the rules that keep a jail from changing what git on the host would read or run. */
#include <errno.h>
#include <unistd.h>

#include "base/text.h"
#include "git/scan_steps.h"
#include "git/scripts.h"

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

const char *scan_read_pointer(struct scan *scan, const char *file, const char *prefix)
{
	const char *named;
	struct error err;
	if (gitfile_read_pointer(scan->pool, file, prefix, &named, &err) < 0)
		scan_note_failure(scan, &err);
	return named;
}

bool scan_follow(struct scan *scan, const char *file, struct resolved *out)
{
	const char *const named = scan_read_pointer(scan, file, "");
	return named && scan_resolve(scan, named, out);
}

static void seal(struct scan *scan, const char *path, const char *what)
{
	scan_seal(scan, path,
		  pool_printf(scan->pool,
			      "git on the host would use %s as %s, and the jail could create it; "
			      "create it first, remove the setting, or use --task read",
			      path, what));
}

/*
 * For a path that the host can do without. Returns true if it is missing and needs no seal: it is
 * in the task dir, and if the jail makes it there, it is dropped or set aside.
 */
static bool leave_to_disarm(struct scan *scan, const char *path)
{
	struct resolved found;
	struct error missing;
	if (scan->reach->policy->fs.task.value == TASK_REVIEW ||
	    path_resolve(scan->pool, path, &found, &missing) == 0 || missing.code != ENOENT ||
	    found.links.count || !path_within(found.path, scan->reach->task_dir))
		return false;
	VECTOR_PUSH(scan->pool, &scan->out->programs, path);
	return true;
}

/* Seals a hook folder, and whatever its hooks are symlinks to. */
static int seal_hooks(struct scan *scan, const char *dir, struct error *err)
{
	struct resolved resolved;
	struct git_names hooks;
	seal(scan, dir, "its hook folder");
	if (!scan_resolve(scan, dir, &resolved) || !S_ISDIR(resolved.info.st_mode))
		return 0;
	if (gitfile_list(scan->pool, resolved.path, &hooks, err) < 0)
		return -1;
	VECTOR_EACH(hook, &hooks)
		if (hook->type == S_IFLNK)
			seal(scan, path_join(scan->pool, resolved.path, hook->name), "a hook");
	return 0;
}

void scan_seal_config_files(struct scan *scan, const struct git_config *config)
{
	VECTOR_EACH(path, &config->files)
		seal(scan, *path, "an included configuration file");
	VECTOR_EACH(path, &config->optional_files)
		if (!leave_to_disarm(scan, *path))
			seal(scan, *path, "an included configuration file");
}

static bool is_hooks_path(const struct git_setting *setting)
{
	return gitconfig_is(setting, "core", "hookspath") && setting->value[0];
}

static int seal_hooks_path(struct scan *scan, const char *value, const char *work_tree,
			   struct error *err)
{
	const char *const dir = scan_expand_path(scan, work_tree, value, err);
	if (!dir)
		return -1;
	/* A folder that the user names for every repository need not be in each nested one. */
	const bool is_nested = !path_within(scan->reach->task_dir, work_tree);
	if (!text_starts(value, GIT_OPTIONAL))
		return is_nested && leave_to_disarm(scan, dir) ? 0 : seal_hooks(scan, dir, err);

	/* Before version 2.52, git takes the prefix as part of the name. */
	const char *const literal = path_join(scan->pool, work_tree, value);
	if (access(literal, F_OK) < 0)
		leave_to_disarm(scan, literal);
	else if (seal_hooks(scan, literal, err) < 0)
		return -1;
	return leave_to_disarm(scan, dir) ? 0 : seal_hooks(scan, dir, err);
}

static bool needs_seal(struct scan *scan, const struct git_setting *setting,
		       const struct named_script *script, const char *path)
{
	struct stat info;
	if (stat(path, &info) == 0)
		return S_ISREG(info.st_mode) && (script->is_certain || info.st_mode & S_IXUSR);
	/* It may be there, in a folder that a jail has closed. */
	if (script->is_certain && errno != ENOENT && errno != ENAMETOOLONG)
		return true;
	return scripts_is_needed(setting, script) && !leave_to_disarm(scan, path);
}

static int seal_scripts(struct scan *scan, const struct git_setting *setting, const char *work_tree,
			struct error *err)
{
	const struct named_scripts scripts = scripts_of(scan->pool, setting);
	VECTOR_EACH(script, &scripts) {
		if (script->path[0] == '~' && !script->is_certain)
			continue;
		const char *const path = scan_expand_path(scan, work_tree, script->path, err);
		if (!path)
			return -1;
		if (needs_seal(scan, setting, script, path))
			seal(scan, path,
			     pool_printf(scan->pool, "a program (%s.%s)", setting->section,
					 setting->key));
	}
	return 0;
}

int scan_seal_git_dir(struct scan *scan, const char *git_dir, const char *work_tree,
		      const struct git_config *config, struct error *err)
{
	struct resolved file;
	/* A work tree's .git file says where its hooks and config come from. */
	if (work_tree && scan_resolve(scan, path_join(scan->pool, work_tree, ".git"), &file) &&
	    S_ISREG(file.info.st_mode))
		scan_add_rule(scan, GIT_PROTECT, &file, NULL);
	scan_seal_config_files(scan, config);
	if (seal_hooks(scan, path_join(scan->pool, git_dir, "hooks"), err) < 0)
		return -1;

	/* With no work tree, git looks for a relative hook folder in the git dir. */
	const char *const base = work_tree ? work_tree : git_dir;
	struct git_settings settings = { 0 };
	VECTOR_APPEND(scan->pool, &settings, &config->all);
	VECTOR_APPEND(scan->pool, &settings, &scan->user.all);
	VECTOR_EACH(setting, &settings)
		if (is_hooks_path(setting) ? seal_hooks_path(scan, setting->value, base, err) < 0
					   : seal_scripts(scan, setting, base, err) < 0)
			return -1;
	return 0;
}

static void note_if_relative(struct scan *scan, const char *path)
{
	if (!strchr("/~", path[0]))
		VECTOR_PUSH(scan->pool, &scan->out->programs, path);
}

void scan_note_relative_programs(struct scan *scan)
{
	VECTOR_EACH(setting, &scan->user.all) {
		const struct named_scripts scripts = scripts_of(scan->pool, setting);
		VECTOR_EACH(script, &scripts)
			if (scripts_is_needed(setting, script))
				note_if_relative(scan, script->path);
		if (is_hooks_path(setting))
			note_if_relative(scan, setting->value);
		if (is_hooks_path(setting) && text_starts(setting->value, GIT_OPTIONAL))
			note_if_relative(scan, gitconfig_strip_optional(setting->value));
	}
}
