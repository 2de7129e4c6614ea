/* Has git decide the conditional includes, and caches its answer until an input changes. */
#include "base/cleanup.h"
#include "base/text.h"
#include "git/allowed.h"
#include "git/cache.h"
#include "git/run.h"
#include "git/scan_steps.h"

static void add_file_stamp(struct pool *pool, struct strings *inputs, const char *dir,
			   const char *name)
{
	struct stat info;
	VECTOR_PUSH(pool, inputs,
		    stat(path_join(pool, dir, name), &info) < 0 ? "" : gitcache_stamp(pool, &info));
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
		add_file_stamp(pool, &inputs, "/", *path);
	add_file_stamp(pool, &inputs, git_dir, "HEAD");
	add_file_stamp(pool, &inputs, git_dir, "reftable/tables.list");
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

/* Returns false if there is no git, or it cannot read the repository. */
static bool ask(struct scan *scan, const char *git_dir, struct bytes *answer)
{
	struct pool *const pool = scan->pool;
	struct git_program git;
	struct git_settings settings;
	struct error why;
	if (git_find(pool, scan->reach->policy, &git, &why) < 0)
		return false;
	if (git_list_settings_of(pool, &git, git_dir, &settings, &why) == 0) {
		*answer = pack(pool, &settings);
		return true;
	}
	VECTOR_PUSH(pool, &scan->out->weaker,
		    pool_printf(pool,
				"git in the jail lacks the settings of conditional includes: %s",
				why.text));
	return false;
}

void scan_ask_for_settings(struct scan *scan, const char *git_dir, const struct git_config *local)
{
	struct pool *const pool = scan->pool;
	if (!scan->user.has_conditions && !local->has_conditions && !getenv("GIT_CONFIG_COUNT") &&
	    !getenv("GIT_CONFIG_PARAMETERS"))
		return;
	const struct gitcache_key key = { GITCACHE_SETTINGS, git_dir,
					  make_stamp(scan, local, git_dir) };
	struct bytes list;
	if (!gitcache_load(pool, &key, &list)) {
		if (!ask(scan, git_dir, &list))
			return;
		gitcache_store(pool, &key, list);
	}
	scan->listed = git_split_settings(pool, list);
	scan->user_settings = (struct git_settings){ 0 };
	VECTOR_EACH(setting, &scan->listed) {
		if (!text_has_word("local worktree", setting->scope))
			VECTOR_PUSH(pool, &scan->user_settings, *setting);
		/* A setting from the environment is in no file, but can name hooks too. */
		if (text_equal(setting->scope, "command"))
			VECTOR_PUSH(pool, &scan->user.all, *setting);
	}
}
