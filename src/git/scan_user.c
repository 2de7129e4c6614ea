/* Which of the user's settings count in the jail, and the files that they name. */
#include <errno.h>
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

/* Keeps only the entries about this task dir, since the others name the user's other projects. */
static void add_safe_directories(struct scan *scan, struct git_settings *kept)
{
	struct pool *const pool = scan->pool;
	const char *const top = find_top(scan);
	VECTOR_EACH(setting, &scan->user_settings) {
		struct git_setting copy = *setting;
		struct resolved found;
		struct error missing;
		if (!gitconfig_is(setting, "safe", "directory"))
			continue;
		if (!setting->value[0] || text_has_word("* .", setting->value)) {
			VECTOR_PUSH(pool, kept, copy);
			continue;
		}
		const bool is_prefix = text_ends(setting->value, "/*");
		const char *const path = scan_expand_path(scan, "/", setting->value, &missing);
		if (!path || !strchr("/~", setting->value[0]) ||
		    path_resolve(pool, is_prefix ? path_parent(pool, path) : path, &found,
				 &missing) < 0)
			continue;
		const bool covers_top = is_prefix && path_within(top, found.path);
		if (!covers_top && !path_within(found.path, top))
			continue;
		copy.value = git_path_in_jail(scan->pool, scan->out, covers_top ? top : found.path);
		if (!is_prefix || (covers_top && !text_equal(top, found.path)))
			VECTOR_PUSH(pool, kept, copy);
		copy.value = path_join(pool, copy.value, "*");
		if (is_prefix)
			VECTOR_PUSH(pool, kept, copy);
	}
}

/* A root caller's jail sees a granted folder above the task dir as another user's. */
static void add_enclosing_as_safe(struct scan *scan, struct git_settings *kept)
{
	const char *const top = scan->out->work_tree;
	struct stat info;
	if (top && !text_equal(top, scan->reach->task_dir) && stat(top, &info) == 0 &&
	    info.st_uid == geteuid())
		gitconfig_add(scan->pool, kept, "safe", NULL, "directory", top);
}

/* The user's ignore file or attributes file. */
struct rules {
	const char *key;	 /* in the section "core" */
	const char *name;	 /* of the usual file in the user's folder of git */
	const char *system_path; /* of one that counts before it, or NULL */
};

static void do_without(struct scan *scan, const char *path, const char *why)
{
	VECTOR_PUSH(
		scan->pool, &scan->out->weaker,
		pool_printf(scan->pool, "git in the jail lacks the rules in %s: %s", path, why));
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
	VECTOR_EACH(link, &file.links) {
		if (path_within(link->path, reach->task_dir) ||
		    path_within_any(link->path, &reach->writable)) {
			do_without(scan, path, "a jail can change the symlink to it");
			return "";
		}
	}
	if (gitfile_read(scan->pool, AT_FDCWD, file.path, MAX_RULES_BYTES, &text, &err) >= 0)
		return pool_printf(scan->pool, "%s\n", text.data);
	scan_note_failure(scan, &err);
	do_without(scan, path, err.text);
	return "";
}

/* The file that counts on the host, or NULL. */
static const char *find_rules(struct scan *scan, const struct rules *rules)
{
	struct pool *const pool = scan->pool;
	const struct git_setting *chosen = NULL;
	struct error unknown;
	VECTOR_EACH(setting, &scan->out->settings)
		if (gitconfig_is(setting, "core", rules->key))
			chosen = setting;
	if (!chosen) {
		const char *const dir = home_xdg_dir(pool, "XDG_CONFIG_HOME", ".config");
		return dir ? pool_printf(pool, "%s/git/%s", dir, rules->name) : NULL;
	}
	const char *const path =
		chosen->value[0] ? scan_expand_path(scan, find_top(scan), chosen->value, &unknown)
				 : NULL;
	if (!path || !text_has_word("local worktree", chosen->scope))
		return path;

	/* Anyone may have written a repository's settings, so they cannot name just any file. */
	const char *const normal = path_normalize(pool, path), *const name = path_name(normal);
	if (strstr(name, rules->name) || strstr(name, "exclude") ||
	    (path_within_any(normal, &scan->reach->shown) && !strstr(normal, "/.git/") &&
	     !strstr(path, "..") && path_within(normal, scan->reach->task_dir)))
		return path;
	do_without(scan, path,
		   pool_printf(pool, "a file that a repository names must have \"%s\" in its name",
			       rules->name));
	return NULL;
}

static void add_rules(struct scan *scan, const struct rules *rules, const char *own_rules,
		      struct git_settings *kept)
{
	struct pool *const pool = scan->pool;
	const char *const path = find_rules(scan, rules);
	const char *const text = pool_printf(
		pool, "%s%s%s", rules->system_path ? read_rules(scan, rules->system_path) : "",
		path ? read_rules(scan, path) : "", own_rules);
	if (!text[0])
		return;
	const char *const copy = path_join(pool, scan->reach->files_dir, rules->name);
	scan_add_rule(scan, GIT_CREATE, &(struct resolved){ .path = copy }, text);
	gitconfig_add(pool, kept, "core", NULL, rules->key, copy);
}

/* With ssh, the setting names the private key or the public one beside it. */
static void hide_signing_key(struct scan *scan)
{
	struct pool *const pool = scan->pool;
	const struct git_summary *const out = scan->out;
	const char *const format = gitconfig_get(&out->settings, "gpg", NULL, "format");
	const char *path = gitconfig_get(&out->settings, "user", NULL, "signingkey");
	struct resolved key;
	struct error missing;
	if (!format || !text_equal(format, "ssh") || !path ||
	    !(path = scan_expand_path(scan, find_top(scan), path, &missing)))
		return;
	path = pool_strndup(pool, path,
			    strlen(path) - (text_ends(path, ".pub") ? strlen(".pub") : 0));
	if (path_resolve(pool, path, &key, &missing) == 0 && S_ISREG(key.info.st_mode) &&
	    path_within_any(key.path, &scan->reach->shown) &&
	    !path_within_any(key.path, &scan->reach->hidden) && !strstr(key.path, "/.git/"))
		scan_add_rule(scan, GIT_HIDE, &key, NULL);
}

void scan_pass_on_user_config(struct scan *scan)
{
	static const struct rules ignore = { "excludesfile", "ignore", NULL };
	static const struct rules attributes = { "attributesfile", "attributes",
						 "/etc/gitattributes" };
	struct pool *const pool = scan->pool;
	struct git_settings kept = { 0 };
	VECTOR_EACH(setting, &scan->user_settings)
		if (gitallowed_is_plain(setting))
			VECTOR_PUSH(pool, &kept, *setting);
	hide_signing_key(scan);
	add_safe_directories(scan, &kept);
	add_enclosing_as_safe(scan, &kept);
	add_rules(scan, &ignore, scan_ignore_hidden_files(scan), &kept);
	add_rules(scan, &attributes, "", &kept);
	if (kept.count)
		scan->out->jail_config = gitconfig_format(pool, &kept);
}
