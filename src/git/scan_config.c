/*
 * Reads a configuration with all that it could include. Git lists only what counts at this moment,
 * but a file that is missing now, or that counts on another branch, must be protected too.
 */
#include <fcntl.h>

#include "base/cleanup.h"
#include "base/home.h"
#include "base/text.h"
#include "git/allowed.h"
#include "git/cache.h"
#include "git/run.h"
#include "git/scan_steps.h"

enum {
	MAX_ACCOUNTS = 100, /* each can cost a process */
	MAX_CONFIG_FILES = 2000,
	MAX_INCLUDE_DEPTH = 10, /* git's own */
};

const char *scan_expand_path(struct scan *scan, const char *dir, const char *value,
			     struct error *err)
{
	const char *const spelled = gitconfig_strip_optional(value), *path = NULL;
	if (spelled[0] == '~' && strcspn(spelled, "/") > 1 && ++scan->accounts_asked > MAX_ACCOUNTS)
		error_format(err, 0, "more than %d paths start with ~USER", MAX_ACCOUNTS);
	else
		path = gitconfig_path(scan->pool, dir, value, err);
	if (!path) {
		error_add_context(err, "cannot find %s, which git's configuration names", spelled);
		error_add_fix(err, "write the path in full");
	}
	return path;
}

struct config_file {
	const char *path, *scope;
	unsigned depth;
	bool is_conditional;
	bool is_foreign; /* its settings are not passed on */
};

static int parse_file(struct scan *scan, struct config_file *file, struct git_settings *settings,
		      struct error *err)
{
	struct resolved resolved;
	struct bytes text;
	if (path_resolve(scan->pool, file->path, &resolved, err) < 0)
		return path_is_unusable(err->code) ? 0 : -1;
	if (file->depth > MAX_INCLUDE_DEPTH || ++scan->files_read > MAX_CONFIG_FILES)
		return error_set(err, 0, "%s: too many nested git includes", file->path);
	/* If a repository's config is a symlink, it may lead to another repository's. */
	file->is_foreign |= file->depth == 0 && resolved.links.count &&
			    !text_has_word("system global", file->scope);
	if (gitfile_read(scan->pool, AT_FDCWD, resolved.path, GITCONFIG_MAX_BYTES, &text, err) < 0)
		return -1;
	if (gitconfig_parse(scan->pool, text, settings, err) < 0)
		return error_prefix(err, "%s", file->path);
	return 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): includes nest, to a bounded depth. */
static int read_config(struct scan *scan, struct config_file file, struct git_config *config,
		       struct error *err)
{
	struct pool *const pool = scan->pool;
	struct git_settings settings = { 0 };
	if (parse_file(scan, &file, &settings, err) < 0)
		return -1;
	VECTOR_EACH(setting, &settings) {
		setting->scope = file.scope;
		VECTOR_PUSH(pool, &config->all, *setting);
		if (!file.is_conditional && !file.is_foreign)
			VECTOR_PUSH(pool, &config->certain, *setting);
		if (file.depth == 0 && !file.is_foreign)
			VECTOR_PUSH(pool, &config->own, *setting);
		if (!text_has_word("include includeif", setting->section) ||
		    !text_equal(setting->key, "path") || !setting->value[0])
			continue;

		struct config_file included = file;
		included.depth++;
		included.is_conditional |= text_equal(setting->section, "includeif");
		included.path =
			scan_expand_path(scan, path_parent(pool, file.path), setting->value, err);
		if (!included.path)
			return -1;
		config->has_conditions |= included.is_conditional;
		VECTOR_PUSH(pool,
			    text_starts(setting->value, GIT_OPTIONAL) ? &config->optional_files
								      : &config->files,
			    included.path);
		if (read_config(scan, included, config, err) < 0)
			return -1;
	}
	return 0;
}

int scan_read_config(struct scan *scan, const char *path, const char *scope,
		     struct git_config *config, struct error *err)
{
	return read_config(scan, (struct config_file){ .path = path, .scope = scope }, config, err);
}

/* A file that does not count now is read all the same, so that what it names is protected. */
static void read_user_file(struct scan *scan, const char *path, const char *scope, bool counts)
{
	struct git_config *const config = &scan->user;
	const size_t certain = config->certain.count;
	struct error err;
	if (!path || path[0] != '/')
		return;
	VECTOR_PUSH(scan->pool, &config->files, path);
	if (access(path, F_OK) < 0 && path_is_unusable(errno))
		return;
	/* A broken file matters only where there is a repository to protect. */
	if (scan_read_config(scan, path, scope, config, &err) < 0 && err.code != EACCES)
		scan->user_error = err;
	if (!counts)
		config->certain.count = certain;
}

void scan_read_user_config(struct scan *scan)
{
	struct pool *const pool = scan->pool;
	const char *const system = getenv("GIT_CONFIG_SYSTEM");
	const char *const global = getenv("GIT_CONFIG_GLOBAL");
	const char *const config_dir = home_xdg_dir(pool, "XDG_CONFIG_HOME", ".config");
	const char *const home = home_dir(pool);
	const bool has_system = !gitconfig_is_true(getenv("GIT_CONFIG_NOSYSTEM"));
	read_user_file(scan, "/etc/gitconfig", "system", has_system && !system);
	read_user_file(scan, system, "system", has_system);
	read_user_file(scan, global, "global", true);
	if (!global && config_dir)
		read_user_file(scan, path_join(pool, config_dir, "git/config"), "global", true);
	if (!global && home)
		read_user_file(scan, path_join(pool, home, ".gitconfig"), "global", true);
	scan->user_settings = scan->user.certain;
	scan->out->settings = scan->user.certain;
}

static const char *stamp_of(struct pool *pool, const char *dir, const char *name)
{
	struct stat info;
	return stat(path_join(pool, dir, name), &info) < 0 ? "" : gitcache_stamp(pool, &info);
}

/* All that a condition can depend on: the settings, the git dir's place, and the branch. */
static const char *make_stamp(struct scan *scan, const struct git_config *local,
			      const char *git_dir)
{
	struct pool *const pool = scan->pool;
	struct strings inputs = { 0 };
	VECTOR_PUSH(pool, &inputs, gitconfig_format(pool, &scan->user.all));
	VECTOR_PUSH(pool, &inputs, gitconfig_format(pool, &local->all));
	VECTOR_EACH(path, &scan->user.files)
		VECTOR_PUSH(pool, &inputs, stamp_of(pool, "/", *path));
	VECTOR_PUSH(pool, &inputs, stamp_of(pool, git_dir, "HEAD"));
	VECTOR_PUSH(pool, &inputs, stamp_of(pool, git_dir, "reftable/tables.list"));
	for (char **variable = environ; *variable; variable++)
		if (text_starts(*variable, "GIT_CONFIG_") || text_starts(*variable, "HOME=") ||
		    text_starts(*variable, "PATH="))
			VECTOR_PUSH(pool, &inputs, *variable);
	return pool_printf(pool, "%llx", gitcache_hash(text_join(pool, &inputs, "", '\0')));
}

/* Formats settings as git lists them, without the sections that may hold credentials. */
static struct bytes pack(struct pool *pool, const struct git_settings *settings)
{
	struct strings words = { 0 };
	VECTOR_EACH(setting, settings) {
		struct git_settings one = { setting, 1, 1 };
		if (!text_has_word("core filter diff merge hook lfs safe user gpg",
				   setting->section))
			one = gitallowed_public(pool, &one);
		if (!one.count)
			continue;
		VECTOR_PUSH(pool, &words, setting->scope);
		VECTOR_PUSH(pool, &words,
			    pool_printf(pool, "%s\n%s", gitconfig_name(pool, setting),
					one.items->value));
	}
	return text_join(pool, &words, "", '\0');
}

/* Gets git's list of the settings, which is cached until an input changes. False without one. */
static bool ask_git(struct scan *scan, const char *git_dir, const struct git_config *local,
		    struct bytes *list)
{
	struct pool *const pool = scan->pool;
	const struct gitcache_key key = { GITCACHE_SETTINGS, git_dir,
					  make_stamp(scan, local, git_dir) };
	struct git_program git;
	struct git_settings settings;
	struct error why;
	if (gitcache_load(pool, &key, list))
		return true;
	if (git_find(pool, scan->reach->policy, &git, &why) < 0)
		return false;
	if (git_list_settings_of(pool, &git, git_dir, &settings, &why) < 0) {
		error_add_context(&why,
				  "git in the jail lacks the settings of conditional includes");
		VECTOR_PUSH(pool, &scan->out->weaker, pool_strdup(pool, why.text));
		return false;
	}
	*list = pack(pool, &settings);
	gitcache_store(pool, &key, *list);
	return true;
}

int scan_decide_conditions(struct scan *scan, const char *git_dir, const struct git_config *common,
			   struct error *err)
{
	struct pool *const pool = scan->pool;
	struct git_config local = { .has_conditions = common->has_conditions };
	struct bytes list;
	VECTOR_APPEND(pool, &local.all, &common->all);
	if (gitconfig_get(&common->own, "extensions", NULL, "worktreeconfig") &&
	    scan_read_config(scan, path_join(pool, git_dir, "config.worktree"), "worktree", &local,
			     err) < 0)
		return -1;
	const bool needs_git = scan->user.has_conditions || local.has_conditions ||
			       getenv("GIT_CONFIG_COUNT") || getenv("GIT_CONFIG_PARAMETERS");
	if (!needs_git || !ask_git(scan, git_dir, &local, &list))
		return 0;

	const struct git_settings listed = git_split_settings(pool, list);
	scan->user_settings = scan->local = scan->worktree = (struct git_settings){ 0 };
	VECTOR_EACH(setting, &listed) {
		if (text_equal(setting->scope, "local"))
			VECTOR_PUSH(pool, &scan->local, *setting);
		else if (text_equal(setting->scope, "worktree"))
			VECTOR_PUSH(pool, &scan->worktree, *setting);
		else
			VECTOR_PUSH(pool, &scan->user_settings, *setting);
		/* A setting from the environment is in no file, but can name hooks too. */
		if (text_equal(setting->scope, "command"))
			VECTOR_PUSH(pool, &scan->user.all, *setting);
	}
	return 0;
}
