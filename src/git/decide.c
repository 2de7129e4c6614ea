/* user_decide(): git's own verdict on the conditional includes, kept until anything in it changes.
 */
#include "base/cleanup.h"
#include "base/text.h"
#include "git/allowed.h"
#include "git/cache.h"
#include "git/run.h"
#include "git/surveyor.h"

static void add_file_stamp(struct pool *pool, struct strings *facts, const char *dir,
			   const char *name)
{
	struct stat info;
	VECTOR_PUSH(pool, facts,
		    stat(path_join(pool, dir, name), &info) < 0 ? "" : gitcache_stamp(pool, &info));
}

/* All that a condition can depend on: the settings, the git dir's place, and the branch. */
static const char *make_stamp(struct surveyor *surveyor, const struct git_config *local,
			      const char *git_dir)
{
	struct pool *const pool = surveyor->pool;
	struct strings facts = { 0 };
	VECTOR_PUSH(pool, &facts, gitconfig_format(pool, &surveyor->user.all));
	VECTOR_PUSH(pool, &facts, gitconfig_format(pool, &local->all));
	VECTOR_EACH(path, &surveyor->user.files)
		add_file_stamp(pool, &facts, "/", *path);
	add_file_stamp(pool, &facts, git_dir, "HEAD");
	add_file_stamp(pool, &facts, git_dir, "reftable/tables.list");
	for (char **variable = environ; *variable; variable++)
		if (text_starts(*variable, "GIT_CONFIG_") || text_starts(*variable, "HOME=") ||
		    text_starts(*variable, "PATH="))
			VECTOR_PUSH(pool, &facts, *variable);
	return pool_printf(pool, "%llx", gitcache_hash(text_join(pool, &facts, "", '\0')));
}

/* The cache gets no copy of the sections where credentials are, which nothing here needs. */
static struct bytes pack(struct pool *pool, const struct git_settings *settings)
{
	struct strings words = { 0 };
	VECTOR_EACH(setting, settings) {
		struct git_settings one = { setting, 1, 1 };
		if (!text_has_word("core filter diff merge hook lfs safe user gpg",
				   setting->section))
			one = gitconfig_public(pool, &one);
		if (!one.count)
			continue;
		VECTOR_PUSH(pool, &words, setting->scope);
		VECTOR_PUSH(pool, &words,
			    pool_printf(pool, "%s.%s%s%s\n%s", setting->section,
					setting->subsection ? setting->subsection : "",
					setting->subsection ? "." : "", setting->key,
					one.items->value));
	}
	return text_join(pool, &words, "", '\0');
}

/* Returns false if there is no git, or it cannot read the repository. */
static bool ask(struct surveyor *surveyor, const char *git_dir, struct bytes *answer)
{
	struct pool *const pool = surveyor->pool;
	struct git_program git = { 0 };
	struct git_settings settings;
	struct error why;
	if (git_find(pool, surveyor->reach->policy, &git, &why) < 0 ||
	    git_list_settings_of(pool, &git, git_dir, &settings, &why) < 0) {
		if (git.path)
			VECTOR_PUSH(pool, &surveyor->out->weaker,
				    pool_printf(pool,
						"git in the jail lacks the settings of conditional "
						"includes: %s",
						why.text));
		return false;
	}
	*answer = pack(pool, &settings);
	return true;
}

void user_decide(struct surveyor *surveyor, const char *git_dir, const struct git_config *local)
{
	struct pool *const pool = surveyor->pool;
	if (!surveyor->user.has_conditions && !local->has_conditions &&
	    !getenv("GIT_CONFIG_COUNT") && !getenv("GIT_CONFIG_PARAMETERS"))
		return;
	const char *const stamp = make_stamp(surveyor, local, git_dir);
	struct gitcache_entry known = gitcache_load(pool, GITCACHE_SETTINGS, git_dir);
	if (!text_equal(known.stamp, stamp)) {
		known.stamp = stamp;
		if (!ask(surveyor, git_dir, &known.data))
			return;
		gitcache_store(pool, GITCACHE_SETTINGS, git_dir, &known);
	}
	surveyor->decided = git_split_settings(pool, known.data);
	surveyor->user_settings = (struct git_settings){ 0 };
	VECTOR_EACH(setting, &surveyor->decided) {
		if (!text_has_word("local worktree", setting->scope))
			VECTOR_PUSH(pool, &surveyor->user_settings, *setting);
		/* It is in the environment and in no file, and can name hooks all the same. */
		if (text_equal(setting->scope, "command"))
			VECTOR_PUSH(pool, &surveyor->user.all, *setting);
	}
}

struct git_settings user_decided(struct surveyor *surveyor, const char *scope)
{
	struct git_settings settings = { 0 };
	VECTOR_EACH(setting, &surveyor->decided)
		if (text_equal(setting->scope, scope))
			VECTOR_PUSH(surveyor->pool, &settings, *setting);
	return settings;
}
