#include "box/repository.h"

#include <fcntl.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "box/daemon.h"
#include "box/git_dir.h"
#include "box/script.h"
#include "git/files.h"
#include "layers/layer.h"
#include "review/review.h"

/* A commit that has all of the held changes, then the description that they had at the time. */
#define NOTE_COVERED "git-covered"

#define OTHER_WAYS "held changes can be had with `sbxrun box diff` and `sbxrun box apply`"

enum {
	MAX_NOTE_BYTES = 256 << 20
};

static bool has(const struct box *box, const char *name)
{
	return faccessat(box->dir_fd, name, F_OK, 0) == 0;
}

static int open_job(struct box *box, struct git_job *job, struct error *err)
{
	const int found = git_dir_open_job(box, job, err);
	job->run = box_run_git_script;
	return found;
}

static int open_for_commit(struct box *box, struct git_job *job, struct error *err)
{
	const uint64_t mode = box->policy.fs.task.value;
	if (mode == TASK_NONE)
		return error_set(
			err, 0,
			"box %s has fs.task = none, so git cannot run on its work; " OTHER_WAYS,
			box->name);
	const int found = open_job(box, job, err);
	if (found <= 0)
		return found < 0 ? -1 : error_fix(err, OTHER_WAYS);
	if (!job->git.path)
		return git_find(box->pool, &box->policy, &job->git, err);
	if (has(box, GITJOB_DIR))
		return 0;

	/* The task dir has become a repository since the box last started. */
	if (mode == TASK_READ)
		return error_set(err, 0, "box %s has fs.task = read, so it has no work to commit",
				 box->name);
	if (box_is_running(box))
		return error_set(err, 0,
				 "the task dir was no repository when box %s started; run "
				 "`sbxrun box stop %s` first",
				 box->name, box->name);
	return gitjob_prepare(job, err);
}

static bool can_apply(void *context)
{
	const struct box *const box = context;
	struct error refusal;
	return review_check(&box->policy, &(struct apply_request){ 0 }, &refusal) == 0;
}

int repository_commit(struct box *box, const char *message, struct error *err)
{
	const bool is_temp = box->policy.fs.task.value == TASK_TEMP;
	struct git_request request = { .message = message,
				       .can_apply = can_apply,
				       .scope = has(box, GIT_DIR_NOTE_WROTE) ? GIT_SCOPE_ALL
						: is_temp && !has(box, LAYER_DIR)
							? GIT_SCOPE_NONE
							: GIT_SCOPE_CHANGED };
	struct git_job job;
	if (message && !message[strspn(message, " \t\r\n")])
		return error_set(err, 0, "the commit message is empty");
	/* What was changed since the box was narrowed to temp must not be kept. */
	if (open_for_commit(box, &job, err) < 0 ||
	    (is_temp && request.scope != GIT_SCOPE_NONE && box_stop(box, err) < 0))
		return -1;

	VECTOR_EACH(entry, &box->policy.fs.autorun)
		if (!strchr("/~", entry->text[0]) && !strstr(entry->text, ".."))
			VECTOR_PUSH(box->pool, &request.autoruns, entry->text);
	struct held_files held;
	const char *complete;
	if (review_list(box->pool, &box->policy, &held, err) < 0)
		return -1;
	request.changed = held.changed;
	request.written = held.written;
	if (gitjob_commit(&job, &request, &complete, err) < 0)
		return -1;
	if (!complete || request.scope == GIT_SCOPE_NONE)
		return 0;
	return file_replace(
		box->pool, box->dir_fd, NOTE_COVERED,
		text_bytes(pool_printf(box->pool, "%s\n%s", complete, held.fingerprint)), err);
}

int repository_list_unsaved(struct box *box, struct strings *unsaved, struct error *err)
{
	struct git_job job;
	if (!has(box, GITJOB_DIR))
		return 0;
	open_job(box, &job, err);
	return gitjob_list_unsaved(&job, unsaved, err);
}

bool repository_holds_changes(struct box *box)
{
	struct git_job job;
	struct bytes noted;
	struct error doubt;
	if (gitfile_read(box->pool, box->dir_fd, NOTE_COVERED, MAX_NOTE_BYTES, &noted, &doubt) <= 0)
		return false;
	const char *const commit = strsep(&noted.data, "\n");
	struct held_files held;
	return noted.data && review_list(box->pool, &box->policy, &held, &doubt) == 0 &&
	       text_equal(noted.data, held.fingerprint) && open_job(box, &job, &doubt) > 0 &&
	       gitjob_is_on_host(&job, commit);
}
