/* gitjob_list_unsaved(): the git work that would be lost with a job's git dir. */
#include "base/text.h"
#include "git/job_steps.h"

enum {
	MAX_QUESTIONS = 200, /* each one runs git */
	MAX_PHRASES = 10,
};

static const char *describe(struct pool *pool, const char *name)
{
	if (text_starts(name, "modules/"))
		return pool_printf(pool, "commits in the submodule %s", name + strlen("modules/"));
	if (text_starts(name, "refs/heads/"))
		return pool_printf(pool, GITJOB_COMMITS "the branch %s",
				   name + strlen("refs/heads/"));
	if (text_starts(name, "refs/tags/"))
		return pool_printf(pool, "the tag %s", name + strlen("refs/tags/"));
	return text_starts(name, "refs/") ? pool_printf(pool, GITJOB_COMMITS "%s", name)
					  : GITJOB_COMMITS "a detached HEAD";
}

static void add_phrase(struct pool *pool, struct strings *phrases, const char *phrase)
{
	if (phrases->count >= MAX_PHRASES)
		phrase = "more";
	if (!text_is_listed(phrases, phrase))
		VECTOR_PUSH(pool, phrases, phrase);
}

static void list_new_tips(const struct git_job *job, const struct git_lines *tips,
			  const struct git_lines *start, const struct git_lines *signed_ids,
			  struct strings *unsaved)
{
	struct pool *const pool = job->pool;
	size_t stashes = 0, questions = 0;
	const char *last_stash = "";
	struct strings old_ids = { 0 };
	VECTOR_EACH(line, start)
		VECTOR_PUSH(pool, &old_ids, line->id);
	VECTOR_SORT(&old_ids, text_compare);
	VECTOR_EACH(tip, tips) {
		if (text_is_in_sorted(&old_ids, tip->id) ||
		    (!text_starts(tip->name, "modules/") && ++questions <= MAX_QUESTIONS &&
		     gitjob_is_on_host(job, gitjob_find_signed(signed_ids, tip->id))))
			continue;
		if (!text_equal(tip->name, "refs/stash")) {
			add_phrase(pool, unsaved, text_escape(pool, describe(pool, tip->name)));
			continue;
		}
		/* The newest is listed twice in a row: as the ref, and as the first of its log. */
		stashes += !text_equal(tip->id, last_stash);
		last_stash = tip->id;
	}
	if (stashes)
		VECTOR_PUSH(pool, unsaved,
			    pool_printf(pool, "%zu stash%s", stashes, stashes == 1 ? "" : "es"));
}

int gitjob_list_unsaved(const struct git_job *job, struct strings *unsaved, struct error *err)
{
	const struct git_script script = { .jail = GIT_JAIL_EMPTY,
					   .words = WORDS(job_tips_script, GITJOB_FOLDER),
					   .folder = GITJOB_DIR };
	struct git_lines tips = { 0 }, start, signed_ids;
	struct bytes text;
	if (gitjob_read_note(job, NOTE_START, &start, err) < 0 ||
	    gitjob_read_note(job, NOTE_SIGNED, &signed_ids, err) < 0 ||
	    gitjob_read_script(job, script, &text, err) < 0)
		return -1;
	if (!gitjob_split_lines(job->pool, text.data, &tips))
		return error_set(err, 0, "git did not answer with a list of refs");
	list_new_tips(job, &tips, &start, &signed_ids, unsaved);

	struct strings hooks = { 0 };
	if (gitjob_list_edited_hooks(job, &hooks, err) < 0)
		return -1;
	VECTOR_EACH(hook, &hooks)
		add_phrase(job->pool, unsaved,
			   pool_printf(job->pool, "the hook %s", text_escape(job->pool, *hook)));
	return 0;
}
