/* gitjob_list_unsaved(): the git work that would be lost with a job's git dir. */
#include <fcntl.h>

#include "base/text.h"
#include "git/job_steps.h"

enum {
	MAX_QUESTIONS = 200, /* each one runs git */
	MAX_PHRASES = 10,
};

static int compare_ids(const void *a, const void *b)
{
	return strcmp(((const struct git_line *)a)->id, ((const struct git_line *)b)->id);
}

static const char *describe(struct pool *pool, const char *name)
{
	if (text_starts(name, "modules/"))
		return pool_printf(pool, "commits in the submodule %s", name + strlen("modules/"));
	if (text_starts(name, "refs/heads/"))
		return pool_printf(pool, "commits on the branch %s", name + strlen("refs/heads/"));
	if (text_starts(name, "refs/tags/"))
		return pool_printf(pool, "the tag %s", name + strlen("refs/tags/"));
	return text_starts(name, "refs/") ? pool_printf(pool, "commits on %s", name)
					  : "commits on a detached HEAD";
}

static void add_phrase(struct pool *pool, struct strings *phrases, const char *phrase)
{
	if (phrases->count >= MAX_PHRASES)
		phrase = "more";
	VECTOR_EACH(other, phrases)
		if (text_equal(*other, phrase))
			return;
	VECTOR_PUSH(pool, phrases, phrase);
}

static void list_new_tips(const struct git_job *job, const struct git_lines *tips,
			  struct git_lines *start, const struct git_lines *signed_ids,
			  struct strings *unsaved)
{
	struct pool *const pool = job->pool;
	size_t stashes = 0, questions = 0;
	const char *last_stash = "";
	VECTOR_SORT(start, compare_ids);
	VECTOR_EACH(tip, tips) {
		if ((start->count &&
		     bsearch(tip, start->items, start->count, sizeof(*tip), compare_ids)) ||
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

struct hook_search {
	const struct git_job *job;
	const char *folder, *copy;
	struct timespec saved; /* when the job's work last went to the branch */
	struct strings *unsaved;
};

static bool is_after(struct timespec a, struct timespec b)
{
	return a.tv_sec != b.tv_sec ? a.tv_sec > b.tv_sec : a.tv_nsec > b.tv_nsec;
}

/* A copy has the time of its original. What a hook manager installs is all ignored. */
static int find_edited_hook(void *context, const struct gitio_item *item, struct error *err)
{
	const struct hook_search *const search = context;
	struct pool *const pool = search->job->pool;
	const char *const original = path_rebase(pool, item->path, search->copy, search->folder);
	struct stat other;
	struct bytes rules;
	if (S_ISDIR(item->info.st_mode))
		return gitio_read(pool, item->dir_fd, path_join(pool, item->name, ".gitignore"),
				  &rules, err) <= 0 ||
		       !text_equal(strsep(&rules.data, "\n"), "*");
	if (S_ISREG(item->info.st_mode) && is_after(item->info.st_mtim, search->saved) &&
	    (lstat(original, &other) < 0 || is_after(item->info.st_mtim, other.st_mtim)))
		add_phrase(pool, search->unsaved,
			   pool_printf(pool, "the hook %s",
				       text_escape(pool,
						   original + strlen(search->job->origin.task_dir) +
							   1)));
	return 0;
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

	struct stat note = { 0 };
	if (fstatat(job->state_fd, NOTE_SAVED, &note, 0) < 0)
		fstatat(job->state_fd, NOTE_START, &note, 0);
	VECTOR_EACH(folder, &job->origin.hook_folders) {
		struct hook_search search = {
			job, *folder, gitjob_hook_copy(job->pool, job->origin.task_dir, *folder),
			note.st_mtim, unsaved
		};
		if (gitio_walk(&(struct gitio_walk){ job->pool, find_edited_hook, &search },
			       job->state_fd, search.copy, err) < 0)
			return -1;
	}
	return 0;
}
