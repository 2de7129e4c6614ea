/*
 * Reads a configuration with all that it could include. Git lists only what counts at this moment,
 * but a file that is missing now, or that counts on another branch, must be protected too.
 */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/home.h"
#include "base/text.h"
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

static bool is_include(const struct git_setting *setting)
{
	return text_equal(setting->key, "path") && setting->value[0] &&
	       text_has_word("include includeif", setting->section);
}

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
	return gitconfig_parse(scan->pool, text, settings, err) < 0
		       ? error_prefix(err, "%s", file->path)
		       : 0;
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
		if (!is_include(setting))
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
	read_user_file(scan,
		       !global && config_dir ? path_join(pool, config_dir, "git/config") : NULL,
		       "global", true);
	read_user_file(scan, !global && home ? path_join(pool, home, ".gitconfig") : global,
		       "global", true);
	scan->user_settings = scan->user.certain;
	scan->out->settings = scan->user.certain;
}
