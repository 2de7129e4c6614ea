/* gitjob_commit(): brings a job's commit to the host, and moves the branch if it may. */
#include <fcntl.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/remove.h"
#include "base/text.h"
#include "git/job_steps.h"
#include "git/lfs.h"

/* Where the jail that checks a pack keeps it. */
#define INTAKE "git-intake"

enum {
	MAX_NOTE_BYTES = 4096
};

/* The last commit that went to the branch. */
struct saved {
	const char *commit;
	const char *head;     /* the job's HEAD at the time */
	const char *previous; /* the commit before it, until the branch is known to have moved */
	const char *foreign;  /* what the branch last held that the job had not put there */
};

struct committing {
	const struct git_job *job;
	const char *branch, *tip;
	struct saved saved;
	struct git_snapshot snapshot;
};

static int read_notes(struct committing *work, struct error *err)
{
	const struct git_job *const job = work->job;
	struct saved *const saved = &work->saved;
	const char **const fields[] = { &saved->commit, &saved->head, &saved->previous,
					&saved->foreign };
	struct git_lines start;
	struct bytes text;
	const int found =
		gitfile_read(job->pool, job->state_fd, NOTE_SAVED, MAX_NOTE_BYTES, &text, err);
	if (found < 0 || gitjob_read_note(job, NOTE_START, &start, err) < 0)
		return -1;
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
		const char *const id = found ? strsep(&text.data, "\n") : "";
		if (!id || !text.data || (id[0] && !gitjob_is_id(id)))
			return error_set(err, 0, "%s/" NOTE_SAVED " is damaged", job->state_dir);
		*fields[i] = id;
	}
	work->snapshot.first = "";
	VECTOR_EACH(line, &start)
		if (text_equal(line->name, NOTE_FIRST_HEAD))
			work->snapshot.first = line->id;
	return 0;
}

static int write_saved(const struct git_job *job, const struct saved *saved, struct error *err)
{
	const char *const text = pool_printf(job->pool, "%s\n%s\n%s\n%s\n", saved->commit,
					     saved->head, saved->previous, saved->foreign);
	return file_replace(job->pool, job->state_fd, NOTE_SAVED, text_bytes(text), err);
}

/* Sets the tip. Fails if the branch cannot be moved, such as while it is checked out. */
static int read_branch(struct committing *work, struct error *err)
{
	struct pool *const pool = work->job->pool;
	const char *const name = pool_printf(pool, "refs/heads/%s", work->branch);
	struct bytes list;
	if (gitjob_run_host(work->job, WORDS("check-ref-format", name), NULL, err) < 0)
		return error_set(err, 0, "git does not allow the branch name %s", work->branch);
	if (gitjob_run_host(work->job,
			    WORDS("for-each-ref",
				  "--format=%(refname) %(objectname) %(symref) %(worktreepath)",
				  "refs/heads/sbx"),
			    &list, err) < 0)
		return -1;
	work->tip = "";
	for (char *rest; (rest = strsep(&list.data, "\n"));) {
		const char *const ref = strsep(&rest, " "), *const id = strsep(&rest, " ");
		const char *const target = strsep(&rest, " ");
		if (!rest || (!path_within(ref, name) && !path_within(name, ref)))
			continue;
		if (!text_equal(ref, name) || target[0])
			return error_set(
				err, 0,
				"the ref %s is in the way of the branch %s; rename or delete it",
				text_escape(pool, ref), work->branch);
		if (rest[0])
			return error_set(
				err, 0,
				"%s is checked out in %s; switch to another branch there first",
				work->branch, text_escape(pool, rest));
		work->tip = id;
	}
	return 0;
}

static bool is_in_history(const struct committing *work, const char *id, const char *of)
{
	struct error is_not;
	return !id[0] ||
	       (of[0] && gitjob_run_host(work->job, WORDS("merge-base", "--is-ancestor", id, of),
					 NULL, &is_not) == 0);
}

/* The host's git gets only a pack that git has made anew, from objects that passed its checks. */
static int take_objects(const struct committing *work, int pack_fd, struct error *err)
{
	const struct git_job *const job = work->job;
	AUTO_CLOSE int checked_fd = gitjob_open_temp(job, err);
	if (checked_fd < 0 ||
	    gitjob_copy(job, &(struct git_parts){ 0 }, job->state_fd, INTAKE, err) < 0)
		return -1;
	const struct git_script script = { .jail = GIT_JAIL_HOST,
					   .words =
						   WORDS(job_check_script, GITJOB_FOLDER,
							 work->snapshot.commit, gitjob_prefix(job)),
					   .fds = { pack_fd, checked_fd },
					   .folder = INTAKE };
	const int result = gitjob_run_script(job, script, err);
	remove_tree(job->state_fd, INTAKE);
	if (result < 0)
		return error_prefix(err, "the box's commits were not taken");
	if (lseek(checked_fd, 0, SEEK_END) == 0)
		return 0;
	lseek(checked_fd, 0, SEEK_SET);
	const struct git_command take = { .words = WORDS("index-pack", "--stdin"),
					  .stdin_fd = checked_fd };
	return gitjob_run_command(job, take, NULL, err);
}

static int take_lfs_objects(const struct git_job *job, struct error *err)
{
	const char *const setting = gitconfig_get(&job->host.settings, "lfs", NULL, "storage");
	AUTO_CLOSE int git_fd = path_open_exact(job->state_fd, GITJOB_DIR, O_PATH | O_DIRECTORY);
	if (git_fd < 0)
		return error_set(err, errno, "cannot open %s/" GITJOB_DIR, job->state_dir);
	return lfs_import(job->pool, git_fd, job->host.common_dir, setting, err);
}

static int move_branch(struct committing *work, struct error *err)
{
	const struct git_job *const job = work->job;
	const char *const tip = work->tip, *const commit = work->snapshot.commit;
	const bool is_own = tip[0] && (text_equal(tip, work->saved.commit) ||
				       text_equal(tip, work->saved.previous));
	struct saved next = { commit, work->snapshot.head, is_own ? tip : "",
			      is_own ? work->saved.foreign : tip };
	if (!is_in_history(work, next.foreign, commit))
		return error_set(
			err, 0,
			"%s has commits that this box did not put there; run `git merge %s` "
			"in the box, or rename the branch with `git branch -m`",
			work->branch, next.foreign);

	/*
	 * The note comes first, so that the branch is known as the job's own even after a crash.
	 * Unlike update-ref, git branch leaves alone one that is being rebased or bisected.
	 */
	if (write_saved(job, &next, err) < 0 ||
	    gitjob_run_host(job, WORDS("branch", "--force", "--no-track", work->branch, commit),
			    NULL, err) < 0)
		return -1;
	next.previous = "";
	printf("%s is now at %.12s\n", work->branch, commit);
	if (!is_in_history(work, tip, commit))
		printf("it replaces %.12s, which the box's HEAD has moved away from\n", tip);
	return write_saved(job, &next, err);
}

/* Returns 1 if the branch has the job's work afterwards, or 0 if there is none. */
static int deliver(struct committing *work, int pack_fd, struct error *err)
{
	struct git_snapshot *const snapshot = &work->snapshot;
	if (!snapshot->commit[0] ||
	    (!work->tip[0] && text_equal(snapshot->commit, snapshot->first))) {
		printf("nothing to commit\n");
		return 0;
	}
	/* The branch is read again, since hooks and signing take their time. */
	if (take_objects(work, pack_fd, err) < 0 || take_lfs_objects(work->job, err) < 0 ||
	    gitjob_sign(work->job, &snapshot->commit, &snapshot->fetched, err) < 0 ||
	    read_branch(work, err) < 0)
		return -1;

	/* The branch may be ahead because others have built on it, or because the job went back. */
	if (text_equal(work->tip, work->saved.commit)
		    ? !text_equal(work->tip, snapshot->commit)
		    : !is_in_history(work, snapshot->commit, work->tip))
		return move_branch(work, err) < 0 ? -1 : 1;
	printf("nothing to commit: %s has all of it\n", work->branch);
	return 1;
}

static int ask_for_merge(const struct git_job *job, const char *files, struct bytes *command,
			 struct error *err)
{
	const struct git_script script = { .jail = GIT_JAIL_HOST,
					   .words = WORDS(job_advice_script, job->name,
							  gitjob_prefix(job), files) };
	return gitjob_read_script(job, script, command, err);
}

static void advise_merge(const struct committing *work, const struct git_request *request)
{
	const struct git_job *const job = work->job;
	const char *const files = request->changed.count	    ? "held"
				  : request->scope == GIT_SCOPE_ALL ? "written"
								    : "";
	struct bytes command;
	struct error err;
	if (is_in_history(work, work->branch, "HEAD"))
		return;
	int result = ask_for_merge(job, files, &command, &err);
	/* Then both sides have edited a file, and git has to merge the edits. */
	if (result == 0 && text_starts(command.data, "sbxrun box apply") &&
	    !request->can_apply(job->context))
		result = ask_for_merge(job, "", &command, &err);
	if (result == 0)
		printf("to merge it: %s\n", text_escape(job->pool, command.data));
	else
		printf("cannot tell how to merge it: %s\n", err.text);
}

static void say_what_is_left(const struct committing *work, const struct git_request *request)
{
	const size_t ignored = work->snapshot.ignored, others = work->snapshot.others;
	struct strings unsaved = { 0 };
	struct error doubt;
	if (request->scope == GIT_SCOPE_NONE)
		printf("left out: anything uncommitted, since fs.task is temp\n");
	if (ignored)
		printf("left out: %zu changed path%s that git ignores\n", ignored,
		       ignored == 1 ? "" : "s");
	if (others)
		printf("left out: %zu changed path%s that git does not record (hidden, special, "
		       "marked as unchanged, unstaged by a hook, or in a submodule or a git dir)\n",
		       others, others == 1 ? "" : "s");
	if (gitjob_list_unsaved(work->job, &unsaved, &doubt) < 0)
		printf("cannot tell what is only in the box: %s\n", doubt.text);
	VECTOR_EACH(phrase, &unsaved)
		printf("still only in the box: %s\n", *phrase);
}

int gitjob_commit(const struct git_job *job, const struct git_request *request,
		  const char **complete, struct error *err)
{
	struct committing work = { .job = job,
				   .branch = pool_printf(job->pool, "sbx/%s", job->name) };
	struct git_snapshot *const snapshot = &work.snapshot;
	if (read_branch(&work, err) < 0 || read_notes(&work, err) < 0)
		return -1;
	snapshot->last = is_in_history(&work, work.saved.commit, work.tip) ? work.saved.commit : "";
	snapshot->last_head = work.saved.head;

	AUTO_CLOSE int pack_fd = gitjob_snapshot(job, request, snapshot, err);
	const int has_work = pack_fd < 0 ? -1 : deliver(&work, pack_fd, err);
	if (has_work < 0)
		return -1;
	say_what_is_left(&work, request);
	if (has_work)
		advise_merge(&work, request);
	*complete = snapshot->ignored || snapshot->others ? NULL : snapshot->commit;
	return 0;
}
