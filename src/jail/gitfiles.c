#include "jail/gitfiles.h"

#include <fcntl.h>
#include <limits.h>

#include "base/account.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/home.h"
#include "base/path.h"
#include "base/text.h"

enum {
	MAX_ACCOUNTS = 100, /* each can cost a process */
	MAX_CONFIG_BYTES = 4 << 20,
	MAX_CONFIG_FILES = 2000,
	MAX_INCLUDE_DEPTH = 10, /* git's own */
};

/* As git does it: "~/" and "~user/" are homes. NULL if it cannot be told whether there is one. */
static const char *expand(struct git_reader *reader, const char *dir, const char *path,
			  struct error *err)
{
	struct pool *const pool = reader->pool;
	if (path[0] != '~')
		return path_join(pool, dir, path);
	const size_t length = strcspn(path + 1, "/");
	struct account user = { .home = length ? NULL : home_dir(pool) };
	if (length &&
	    (++reader->accounts_asked > MAX_ACCOUNTS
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
	const char *path;
	unsigned depth;
	bool is_conditional;
};

/* NOLINTNEXTLINE(misc-no-recursion): includes nest, to a bounded depth. */
static int read_config(struct git_reader *reader, struct pending file, struct git_config *config,
		       struct error *err)
{
	struct pool *const pool = reader->pool;
	struct resolved resolved;
	struct bytes text;
	struct git_settings settings = { 0 };
	if (path_resolve(pool, file.path, &resolved, err) < 0)
		return path_is_unusable(err->code) ? 0 : -1;
	if (file.depth > MAX_INCLUDE_DEPTH || ++reader->files_read > MAX_CONFIG_FILES)
		return error_set(err, 0, "%s: too many nested git includes", file.path);
	if (gitread_file(pool, &resolved, MAX_CONFIG_BYTES, &text, err) < 0)
		return -1;
	if (gitconfig_parse(pool, text, &settings, err) < 0)
		return error_prefix(err, "%s", file.path);

	VECTOR_EACH(setting, &settings) {
		VECTOR_PUSH(pool, &config->all, *setting);
		/* What a symlink leads to may be another repository's. */
		if (file.depth == 0 && !resolved.links.count)
			VECTOR_PUSH(pool, &config->own, *setting);
		if (gitconfig_is(setting, "core", "hookspath") && setting->value[0])
			VECTOR_PUSH(pool, &config->hook_paths, setting->value);
		/* Every "git status" runs it. A whole command line is not taken apart. */
		if (gitconfig_is(setting, "core", "fsmonitor") && strchr(setting->value, '/') &&
		    !strchr(setting->value, ' '))
			VECTOR_PUSH(pool, &config->hook_paths, setting->value);
		if (!file.is_conditional && (gitconfig_is(setting, "user", "name") ||
					     gitconfig_is(setting, "user", "email")))
			VECTOR_PUSH(pool, &config->author, *setting);

		const bool is_conditional = text_equal(setting->section, "includeif");
		if (!text_equal(setting->key, "path") || !setting->value[0] ||
		    (!is_conditional && !text_equal(setting->section, "include")))
			continue;
		const struct pending included = {
			expand(reader, path_parent(pool, file.path), setting->value, err),
			file.depth + 1, file.is_conditional || is_conditional
		};
		if (!included.path)
			return -1;
		VECTOR_PUSH(pool, &config->included, included.path);
		if (read_config(reader, included, config, err) < 0)
			return -1;
	}
	return 0;
}

int gitfiles_read_config(struct git_reader *reader, const char *path, struct git_config *config,
			 struct error *err)
{
	return read_config(reader, (struct pending){ .path = path }, config, err);
}

static void seal(struct git_reader *reader, const char *path, const char *what)
{
	view_seal(reader->pool, reader->view, path,
		  pool_printf(reader->pool,
			      "git on the host would use %s as %s, and the jail could create it; "
			      "create it first, remove the setting, or use --task read",
			      path, what));
}

int gitfiles_seal_hooks(struct git_reader *reader, const char *dir, struct error *err)
{
	struct resolved resolved;
	struct git_names hooks = { 0 };
	seal(reader, dir, "its hook folder");
	if (view_resolve(reader->pool, reader->view, dir, &resolved, err) < 0 ||
	    !S_ISDIR(resolved.info.st_mode))
		return 0;
	if (gitread_folder(reader->pool, resolved.path, &hooks, err) < 0)
		return -1;
	VECTOR_EACH(hook, &hooks)
		if (hook->type == S_IFLNK)
			seal(reader, path_join(reader->pool, resolved.path, hook->name), "a hook");
	return 0;
}

int gitfiles_seal(struct git_reader *reader, const struct git_config *config, const char *work_tree,
		  struct error *err)
{
	VECTOR_EACH(path, &config->included)
		seal(reader, *path, "an included configuration file");
	VECTOR_EACH(path, &config->hook_paths) {
		const char *const dir = expand(reader, work_tree, *path, err);
		if (!dir || gitfiles_seal_hooks(reader, dir, err) < 0)
			return -1;
	}
	return 0;
}

bool gitfiles_follow(struct git_reader *reader, const char *file, const char *prefix,
		     const char **named, struct resolved *out)
{
	struct resolved resolved;
	struct bytes text;
	struct error unusable;
	struct pool *const pool = reader->pool;
	*named = NULL;
	if (path_resolve(pool, file, &resolved, &unusable) < 0 ||
	    gitread_file(pool, &resolved, (size_t)2 * PATH_MAX, &text, &unusable) < 0) {
		view_note_failure(pool, reader->view, &unusable);
		return false;
	}
	if (!text_starts(text.data, prefix))
		return false;
	while (text.size && strchr("\r\n", text.data[text.size - 1]))
		text.data[--text.size] = '\0';
	if (text.size <= strlen(prefix))
		return false;
	*named = path_join(pool, path_parent(pool, file), text.data + strlen(prefix));
	return view_resolve(pool, reader->view, *named, out, &unusable) == 0;
}
