/* Which of the user's settings count in the jail, and the files that they name. */
#include <fcntl.h>

#include "base/cleanup.h"
#include "base/home.h"
#include "base/text.h"
#include "git/allowed.h"
#include "git/scan_steps.h"

enum {
	MAX_RULES_BYTES = 4 << 20
};

/* The top of the task dir's work tree, or without one the task dir. */
static const char *find_top(const struct scan *scan)
{
	return scan->out->work_tree ? scan->out->work_tree : scan->reach->task_dir;
}

/* Keeps only an entry about this task dir, since the others name the user's other projects. */
static void add_safe_directory(struct scan *scan, const char *value, struct git_settings *kept)
{
	struct pool *const pool = scan->pool;
	const char *const top = find_top(scan);
	if (!value[0] || text_has_word("* .", value))
		gitconfig_add(pool, kept, "safe", NULL, "directory", value);
	if (value[0] != '/' && value[0] != '~')
		return;
	const bool is_prefix = text_ends(value, "/*");
	const char *path = scan_expand_path(scan, "/", value, ERROR_IGNORED);
	struct resolved found;
	if (!path || path_resolve(pool, is_prefix ? path_parent(pool, path) : path, &found,
				  ERROR_IGNORED) < 0)
		return;
	const bool covers_top = is_prefix && path_within(top, found.path);
	if (!covers_top && !path_within(found.path, top))
		return;
	path = git_path_in_jail(pool, scan->out, covers_top ? top : found.path);
	if (!is_prefix || (covers_top && !text_equal(top, found.path)))
		gitconfig_add(pool, kept, "safe", NULL, "directory", path);
	if (is_prefix)
		gitconfig_add(pool, kept, "safe", NULL, "directory", path_join(pool, path, "*"));
}

/* Returns the rules that the jail gets in their place, which are none. */
static const char *do_without(struct scan *scan, const char *path, const char *why)
{
	struct pool *const pool = scan->pool;
	VECTOR_PUSH(pool, &scan->out->weaker,
		    pool_printf(pool, "git in the jail lacks the rules in %s: %s", path, why));
	return "";
}

/* The text of a file of rules. It is empty if the file is missing, or not for the jail to read. */
static const char *read_rules(struct scan *scan, const char *path)
{
	const struct git_reach *const reach = scan->reach;
	struct resolved file;
	struct bytes text;
	struct error err;
	if ((access(path, R_OK) < 0 && path_is_unusable(errno)) ||
	    !scan_resolve(scan, path, &file) || path_within_any(file.path, &reach->hidden))
		return "";
	VECTOR_EACH(link, &file.links)
		if (path_within(link->path, reach->task_dir) ||
		    path_within_any(link->path, &reach->writable))
			return do_without(scan, path, "a jail can change the symlink to it");
	if (gitfile_read(scan->pool, AT_FDCWD, file.path, MAX_RULES_BYTES, &text, &err) >= 0)
		return pool_printf(scan->pool, "%s\n", text.data);
	scan_note_failure(scan, &err);
	return do_without(scan, path, err.text);
}

/* The text of the file that core.KEY names, or else of the file `usual` in the user's folder. */
static const char *find_rules(struct scan *scan, const char *key, const char *usual)
{
	struct pool *const pool = scan->pool;
	const struct git_setting *chosen = NULL;
	VECTOR_EACH(setting, &scan->out->settings)
		if (gitconfig_is(setting, "core", key))
			chosen = setting;
	if (!chosen) {
		const char *const dir = home_xdg_dir(pool, "XDG_CONFIG_HOME", ".config");
		return dir ? read_rules(scan, pool_printf(pool, "%s/git/%s", dir, usual)) : "";
	}
	const char *const path =
		scan_expand_path(scan, find_top(scan), chosen->value, ERROR_IGNORED);
	if (!path || !chosen->value[0])
		return "";

	/* Anyone may have written a repository's settings, so they cannot name just any file. */
	const char *const normal = path_normalize(pool, path), *const name = path_name(normal);
	if (!text_has_word("local worktree", chosen->scope) || strstr(name, usual) ||
	    strstr(name, "exclude") ||
	    (path_within_any(normal, &scan->reach->shown) && !strstr(normal, "/.git/") &&
	     !strstr(path, "..") && path_within(normal, scan->reach->task_dir)))
		return read_rules(scan, path);
	return do_without(scan, path,
			  pool_printf(pool,
				      "a file that a repository names must have \"%s\" in its name",
				      usual));
}

/* Gives the jail a copy of the user's ignore or attributes file, with more rules around them. */
static void add_rules(struct scan *scan, const char *key, const char *name, const char *before,
		      const char *after, struct git_settings *kept)
{
	struct pool *const pool = scan->pool;
	const char *const text =
		pool_printf(pool, "%s%s%s", before, find_rules(scan, key, name), after);
	if (!text[0])
		return;
	const char *const copy = path_join(pool, scan->reach->files_dir, name);
	scan_add_rule(scan, GIT_CREATE, &(struct resolved){ .path = copy }, text);
	gitconfig_add(pool, kept, "core", NULL, key, copy);
}

/* With ssh, the setting names the private key or the public one beside it. */
static void hide_signing_key(struct scan *scan)
{
	struct pool *const pool = scan->pool;
	const struct git_summary *const out = scan->out;
	const char *const format = gitconfig_get(&out->settings, "gpg", NULL, "format");
	const char *path = gitconfig_get(&out->settings, "user", NULL, "signingkey");
	struct resolved key;
	if (!format || !text_equal(format, "ssh") || !path ||
	    !(path = scan_expand_path(scan, find_top(scan), path, ERROR_IGNORED)))
		return;
	path = pool_strndup(pool, path,
			    strlen(path) - (text_ends(path, ".pub") ? strlen(".pub") : 0));
	if (path_resolve(pool, path, &key, ERROR_IGNORED) == 0 && S_ISREG(key.info.st_mode) &&
	    path_within_any(key.path, &scan->reach->shown) &&
	    !path_within_any(key.path, &scan->reach->hidden) && !strstr(key.path, "/.git/"))
		scan_add_rule(scan, GIT_HIDE, &key, NULL);
}

void scan_pass_on_user_config(struct scan *scan)
{
	struct pool *const pool = scan->pool;
	const char *const top = find_top(scan);
	struct git_settings kept = { 0 };
	struct stat info;
	VECTOR_EACH(setting, &scan->user_settings)
		if (gitallowed_is_plain(setting))
			VECTOR_PUSH(pool, &kept, *setting);
		else if (gitconfig_is(setting, "safe", "directory"))
			add_safe_directory(scan, setting->value, &kept);
	/* A root caller's jail sees a granted folder above the task dir as another user's. */
	if (!text_equal(top, scan->reach->task_dir) && stat(top, &info) == 0 &&
	    info.st_uid == geteuid())
		gitconfig_add(pool, &kept, "safe", NULL, "directory", top);
	hide_signing_key(scan);
	add_rules(scan, "excludesfile", "ignore", "", scan_ignore_hidden_files(scan), &kept);
	add_rules(scan, "attributesfile", "attributes", read_rules(scan, "/etc/gitattributes"), "",
		  &kept);
	if (kept.count)
		scan->out->jail_config = gitconfig_format(pool, &kept);
}
