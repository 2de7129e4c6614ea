/*
 * Reads a configuration with all that it could include. Git lists only what counts at this moment,
 * but a file that is missing now, or that counts on another branch, must be protected too.
 */
#include <errno.h>

#include "base/account.h"
#include "base/home.h"
#include "base/text.h"
#include "git/read.h"
#include "git/surveyor.h"

enum {
	MAX_ACCOUNTS = 100, /* each can cost a process */
	MAX_CONFIG_FILES = 2000,
	MAX_INCLUDE_DEPTH = 10, /* git's own */
};

const char *includes_expand(struct surveyor *surveyor, const char *dir, const char *value,
			    struct error *err)
{
	struct pool *const pool = surveyor->pool;
	const char *const path =
		value + (text_starts(value, GIT_OPTIONAL) ? strlen(GIT_OPTIONAL) : 0);
	if (path[0] != '~')
		return path_join(pool, dir, path);
	const size_t length = strcspn(path + 1, "/");
	struct account user = { .home = length ? NULL : home_dir(pool) };
	if (length &&
	    (++surveyor->accounts_asked > MAX_ACCOUNTS
		     ? error_set(err, 0, "more than %d paths start with ~USER", MAX_ACCOUNTS)
		     : account_named(pool, pool_strndup(pool, path + 1, length), &user, err)) < 0) {
		error_add_context(err, "cannot find %s, which git's configuration names", path);
		error_add_fix(err, "write the path in full");
		return NULL;
	}
	return user.home ? pool_printf(pool, "%s%s", user.home, path + 1 + length)
			 : path_join(pool, dir, path);
}

struct pending {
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

static int parse_file(struct surveyor *surveyor, struct pending *file,
		      struct git_settings *settings, struct error *err)
{
	struct resolved resolved;
	struct bytes text;
	if (path_resolve(surveyor->pool, file->path, &resolved, err) < 0)
		return path_is_unusable(err->code) ? 0 : -1;
	if (file->depth > MAX_INCLUDE_DEPTH || ++surveyor->files_read > MAX_CONFIG_FILES)
		return error_set(err, 0, "%s: too many nested git includes", file->path);
	/* What a repository's config is a symlink to may be another repository's. */
	file->is_foreign |= file->depth == 0 && resolved.links.count &&
			    !text_has_word("system global", file->scope);
	if (gitread_file(surveyor->pool, &resolved, GITCONFIG_MAX_BYTES, &text, err) < 0)
		return -1;
	return gitconfig_parse(surveyor->pool, text, settings, err) < 0
		       ? error_prefix(err, "%s", file->path)
		       : 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): includes nest, to a bounded depth. */
static int read_config(struct surveyor *surveyor, struct pending file, struct git_config *config,
		       struct error *err)
{
	struct pool *const pool = surveyor->pool;
	struct git_settings settings = { 0 };
	if (parse_file(surveyor, &file, &settings, err) < 0)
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

		struct pending included = file;
		included.depth++;
		included.is_conditional |= text_equal(setting->section, "includeif");
		included.path = includes_expand(surveyor, path_parent(pool, file.path),
						setting->value, err);
		if (!included.path)
			return -1;
		config->has_conditions |= included.is_conditional;
		VECTOR_PUSH(pool,
			    text_starts(setting->value, GIT_OPTIONAL) ? &config->optional_files
								      : &config->files,
			    included.path);
		if (read_config(surveyor, included, config, err) < 0)
			return -1;
	}
	return 0;
}

int includes_read(struct surveyor *surveyor, const char *path, const char *scope,
		  struct git_config *config, struct error *err)
{
	return read_config(surveyor, (struct pending){ .path = path, .scope = scope }, config, err);
}
