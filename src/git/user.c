/* Which of the user's settings count in the jail, and the files that they name. */
#include <errno.h>

#include "base/cleanup.h"
#include "base/home.h"
#include "base/text.h"
#include "git/allowed.h"
#include "git/read.h"
#include "git/surveyor.h"
#include "policy/place.h"

enum {
	MAX_RULES_BYTES = 4 << 20
};

static void read_file(struct surveyor *surveyor, const char *path, const char *scope, bool counts)
{
	struct git_config *const config = &surveyor->user;
	const size_t certain = config->certain.count;
	struct error err;
	if (!path || path[0] != '/')
		return;
	VECTOR_PUSH(surveyor->pool, &config->files, path);
	if (access(path, F_OK) < 0 && path_is_unusable(errno))
		return;
	/* A broken file matters only where there is a repository to protect. */
	if (includes_read(surveyor, path, scope, config, &err) < 0 && err.code != EACCES)
		surveyor->user_error = err;
	if (!counts)
		config->certain.count = certain;
}

void user_read(struct surveyor *surveyor)
{
	struct pool *const pool = surveyor->pool;
	const char *const system = getenv("GIT_CONFIG_SYSTEM");
	const char *const global = getenv("GIT_CONFIG_GLOBAL");
	const char *const config_dir = home_xdg_dir(pool, "XDG_CONFIG_HOME", ".config");
	const char *const home = home_dir(pool);
	const bool has_system = !gitconfig_is_true(getenv("GIT_CONFIG_NOSYSTEM"));
	read_file(surveyor, "/etc/gitconfig", "system", has_system && !system);
	read_file(surveyor, system, "system", has_system);
	read_file(surveyor,
		  !global && config_dir ? path_join(pool, config_dir, "git/config") : NULL,
		  "global", true);
	read_file(surveyor, !global && home ? path_join(pool, home, ".gitconfig") : global,
		  "global", true);
	surveyor->user_settings = surveyor->user.certain;
	surveyor->out->settings = surveyor->user.certain;
}

/* Only the entries that are about this task dir: the others would name the user's other projects.
 */
static void add_safe_directories(struct surveyor *surveyor, struct git_settings *kept)
{
	struct pool *const pool = surveyor->pool;
	const char *const task_dir = surveyor->reach->task_dir;
	const char *const top = surveyor->out->work_tree ? surveyor->out->work_tree : task_dir;
	VECTOR_EACH(setting, &surveyor->user_settings) {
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
		const char *const path = includes_expand(surveyor, "/", setting->value, &missing);
		if (!path || !strchr("/~", setting->value[0]) ||
		    path_resolve(pool, is_prefix ? path_parent(pool, path) : path, &found,
				 &missing) < 0)
			continue;
		const bool covers_top = is_prefix && path_within(top, found.path);
		if (!covers_top && !path_within(found.path, top))
			continue;
		copy.value = surveyor_shown_at(surveyor, covers_top ? top : found.path);
		if (!is_prefix || (covers_top && !text_equal(top, found.path)))
			VECTOR_PUSH(pool, kept, copy);
		copy.value = path_join(pool, copy.value, "*");
		if (is_prefix)
			VECTOR_PUSH(pool, kept, copy);
	}
}

/* To root's jail, a grant of the folder above the task dir appears to be another user's. */
static void add_enclosing_as_safe(struct surveyor *surveyor, struct git_settings *kept)
{
	const char *const top = surveyor->out->work_tree;
	struct stat info;
	if (top && !text_equal(top, surveyor->reach->task_dir) && stat(top, &info) == 0 &&
	    info.st_uid == geteuid())
		VECTOR_PUSH(surveyor->pool, kept,
			    (struct git_setting){
				    .section = "safe", .key = "directory", .value = top });
}

/* A file of rules for every repository. */
struct rules {
	const char *key;	 /* in the section "core" */
	const char *name;	 /* of the usual file in the user's folder of git */
	const char *system_path; /* of one that counts before it, or NULL */
};

static void do_without(struct surveyor *surveyor, const char *path, const char *why)
{
	VECTOR_PUSH(surveyor->pool, &surveyor->out->weaker,
		    pool_printf(surveyor->pool, "git in the jail lacks the rules in %s: %s", path,
				why));
}

/* The text of a file of rules. It is empty if the file is missing, or not for the jail to read. */
static const char *read_rules(struct surveyor *surveyor, const char *path)
{
	const struct git_reach *const reach = surveyor->reach;
	struct resolved file;
	struct bytes text;
	struct error err;
	if ((access(path, R_OK) < 0 && path_is_unusable(errno)) ||
	    !surveyor_resolve(surveyor, path, &file) || surveyor_holds(&reach->hidden, file.path))
		return "";
	VECTOR_EACH(link, &file.links) {
		if (path_within(link->path, reach->task_dir) ||
		    surveyor_holds(&reach->writable, link->path)) {
			do_without(surveyor, path, "a jail can change the symlink to it");
			return "";
		}
	}
	if (gitread_file(surveyor->pool, &file, MAX_RULES_BYTES, &text, &err) == 0)
		return pool_printf(surveyor->pool, "%s\n", text.data);
	surveyor_note_failure(surveyor, &err);
	do_without(surveyor, path, err.text);
	return "";
}

/* The file that counts on the host, or NULL. */
static const char *find_rules(struct surveyor *surveyor, const struct rules *rules)
{
	struct pool *const pool = surveyor->pool;
	const struct git_setting *chosen = NULL;
	struct error unknown;
	VECTOR_EACH(setting, &surveyor->out->settings)
		if (gitconfig_is(setting, "core", rules->key))
			chosen = setting;
	if (!chosen) {
		const char *const dir = home_xdg_dir(pool, "XDG_CONFIG_HOME", ".config");
		return dir ? pool_printf(pool, "%s/git/%s", dir, rules->name) : NULL;
	}
	const char *const top =
		surveyor->out->work_tree ? surveyor->out->work_tree : surveyor->reach->task_dir;
	const char *const path =
		chosen->value[0] ? includes_expand(surveyor, top, chosen->value, &unknown) : NULL;
	if (!path || !text_has_word("local worktree", chosen->scope))
		return path;

	/* A repository may have come from anyone, and must not have just any file shown to its
	 * jail. */
	const char *const normal = path_normalize(pool, path), *const name = path_name(normal);
	if (strstr(name, rules->name) || strstr(name, "exclude") ||
	    (surveyor_holds(&surveyor->reach->shown, normal) && !strstr(normal, "/.git/") &&
	     !strstr(path, "..") && path_within(normal, surveyor->reach->task_dir)))
		return path;
	do_without(surveyor, path,
		   pool_printf(pool, "a file that a repository names must have \"%s\" in its name",
			       rules->name));
	return NULL;
}

static void add_rules(struct surveyor *surveyor, const struct rules *rules, const char *own_rules,
		      struct git_settings *kept)
{
	struct pool *const pool = surveyor->pool;
	const char *const path = find_rules(surveyor, rules);
	const char *const text = pool_printf(
		pool, "%s%s%s", rules->system_path ? read_rules(surveyor, rules->system_path) : "",
		path ? read_rules(surveyor, path) : "", own_rules);
	if (!text[0])
		return;
	const char *const copy = path_join(pool, surveyor->reach->files_dir, rules->name);
	VECTOR_PUSH(pool, &surveyor->out->user_files, (struct git_text){ copy, text });
	VECTOR_PUSH(pool, kept,
		    (struct git_setting){ .section = "core", .key = rules->key, .value = copy });
}

/* With ssh, the setting names the private key or the public one beside it. */
static void hide_signing_key(struct surveyor *surveyor)
{
	struct pool *const pool = surveyor->pool;
	const struct git_survey *const out = surveyor->out;
	const char *const format = gitconfig_get(&out->settings, "gpg", NULL, "format");
	const char *path = gitconfig_get(&out->settings, "user", NULL, "signingkey");
	struct resolved key;
	struct error missing;
	if (!format || !text_equal(format, "ssh") || !path ||
	    !(path = includes_expand(surveyor,
				     out->work_tree ? out->work_tree : surveyor->reach->task_dir,
				     path, &missing)))
		return;
	path = pool_strndup(pool, path,
			    strlen(path) - (text_ends(path, ".pub") ? strlen(".pub") : 0));
	if (path_resolve(pool, path, &key, &missing) == 0 && S_ISREG(key.info.st_mode) &&
	    surveyor_holds(&surveyor->reach->shown, key.path) &&
	    !surveyor_holds(&surveyor->reach->hidden, key.path) && !strstr(key.path, "/.git/"))
		VECTOR_PUSH(pool, &surveyor->out->hidden, key);
}

void user_pass_on(struct surveyor *surveyor)
{
	static const struct rules ignore = { "excludesfile", "ignore", NULL };
	static const struct rules attributes = { "attributesfile", "attributes",
						 "/etc/gitattributes" };
	struct pool *const pool = surveyor->pool;
	struct git_survey *const out = surveyor->out;
	struct git_settings kept = { 0 };
	VECTOR_EACH(setting, &surveyor->user_settings)
		if (gitallowed_is_plain(setting))
			VECTOR_PUSH(pool, &kept, *setting);
	hide_signing_key(surveyor);
	add_safe_directories(surveyor, &kept);
	add_enclosing_as_safe(surveyor, &kept);
	add_rules(surveyor, &ignore, unseen_ignore_rules(surveyor), &kept);
	add_rules(surveyor, &attributes, "", &kept);
	if (kept.count)
		out->user_config = gitconfig_format(pool, &kept);
}
