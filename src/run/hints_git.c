#include "run/hints_git.h"

#include "base/text.h"
#include "git/files.h"
#include "plan/plan.h"

enum {
	GIT_FATAL = 128,
	GIT_USAGE = 129, /* also of "git diff" outside a repository */
	MAX_WORDS = 1000,
};

struct git_use {
	bool reads, writes; /* the repository of the folder where the call starts */
	bool goes_elsewhere;
};

static struct strings split_call(struct pool *pool, const struct call *call)
{
	struct strings words = { 0 };
	for (size_t i = 0; call->words[i] && words.count < MAX_WORDS; i++) {
		char *rest = pool_strdup(pool, call->words[i]);
		for (const char *word;
		     words.count < MAX_WORDS && (word = strsep(&rest, " \t\n;&|()`"));)
			if (word[0])
				VECTOR_PUSH(pool, &words, word);
	}
	return words;
}

/* A guess, good enough for a hint: the first word after each "git" that is not an option. */
static struct git_use guess_use(const struct strings *words)
{
	struct git_use use = { 0 };
	for (size_t i = 0; i < words->count; i++) {
		if (!text_equal(path_name(words->items[i]), "git"))
			continue;
		while (++i < words->count && words->items[i][0] == '-') {
			use.goes_elsewhere |= text_equal(words->items[i], "-C");
			i += text_has_word("-c -C", words->items[i]);
		}
		const char *const name = i < words->count ? words->items[i] : "";
		use.goes_elsewhere |= text_has_word("init clone", name);
		use.reads |=
			text_has_word("status diff log show describe rev-parse rev-list ls-files "
				      "grep blame branch tag",
				      name);
		use.writes |= text_has_word("add commit stash checkout switch restore reset merge "
					    "rebase cherry-pick revert mv rm am",
					    name);
	}
	return use;
}

const char *hints_explain_git(struct pool *pool, const struct policy *policy,
			      const struct call *call, int status)
{
	struct plan plan;
	struct error unknown;
	if ((status != GIT_FATAL && status != GIT_USAGE) || call->style == CALL_SHELL)
		return NULL;
	const struct strings words = split_call(pool, call);
	const struct git_use use = guess_use(&words);
	if (use.goes_elsewhere || (!use.reads && !use.writes) ||
	    plan_sketch(pool, policy, &plan, &unknown) < 0 || !plan.view.shows_task)
		return NULL;

	const bool needs_box = use.writes && !policy->box_dir && policy->fs.task.value >= TASK_TEMP;
	if (plan.git.is_shown)
		return needs_box && status == GIT_FATAL
			       ? "the repository is read-only in a jail; with --box NAME git can "
				 "commit, and `sbxrun box commit NAME` brings the work to the host"
			       : NULL;
	const char *const task_dir = plan.view.task_source;
	const char *const top = git_enclosing_work_tree(pool, task_dir);
	if (!top || policy->fs.repo.value || !text_equal(task_dir, plan.view.task_target) ||
	    !gitfile_git_dir(pool, top) || gitfile_git_dir(pool, task_dir))
		return NULL;
	return pool_printf(pool,
			   "the task dir is inside the repository %s, which the jail does not see; "
			   "--repo shows git all of its history%s",
			   top, needs_box ? ", and with --box NAME git can commit" : "");
}
