#include "review/jobs.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "git/files.h"
#include "layers/apply.h"
#include "layers/layer.h"
#include "layers/scan.h"
#include "layers/settle.h"
#include "review/aside.h"
#include "review/gitdata.h"
#include "review/shown.h"

int job_main(void *context, struct worker_shared *shared)
{
	AUTO_POOL struct pool pool = { 0 };
	struct job *const job = context;
	const struct policy *const policy = job->broker.policy;
	/* The caller's environment may hold secrets, and no job needs it. */
	for (char **variable = environ; variable && *variable; variable++)
		explicit_bzero(*variable, strlen(*variable));
	if (trees_open(&job->trees, &pool, path_join(&pool, policy->box_dir, LAYER_DIR),
		       policy->task_dir, &shared->error) < 0)
		return -1;
	return job->run(job, shared);
}

int job_prepare(struct job *job, struct worker_shared *shared)
{
	struct trees *const trees = &job->trees;
	struct error *const err = &shared->error;
	struct stat task;
	if (stat(trees->task_dir, &task) < 0)
		return error_set(err, errno, "cannot use the task dir %s", trees->task_dir);
	if ((trees->upper_fd < 0 && job_clear_layer(job, shared) < 0) ||
	    layer_make(trees->layer_fd, trees->layer_path, &task, err) < 0)
		return -1;
	/* The upper folder may be new. */
	trees_close(trees);
	if (trees_open(trees, trees->pool, trees->layer_path, trees->task_dir, err) < 0 ||
	    journal_note_start(trees, err) < 0)
		return -1;

	struct scan scan = { .is_start = true, .view_fd = -1, .inotify_fd = -1 };
	if (scan_layer(trees, &scan, err) == 0)
		return 0;
	/* Old bases only give more conflicts. So a box can start on a full disk, to be cleaned. */
	if ((err->code == ENOSPC || err->code == EDQUOT) &&
	    trees_stat(trees->layer_fd, BASES_FILE).st_mode)
		return 0;
	return error_prefix(err, "%s", trees->layer_path);
}

static int find_changes(const struct job *job, struct changes *changes, struct error *err)
{
	struct survey survey = { .classify = gitdata_classify,
				 .context = &(struct gitdata){ .trees = &job->trees } };
	const int result = changes_find(&job->trees, &survey, err);
	*changes = survey.changes;
	return result;
}

int job_count(struct job *job, struct worker_shared *shared)
{
	struct changes changes;
	if (find_changes(job, &changes, &shared->error) < 0)
		return -1;
	shared->count = changes.count;
	return 0;
}

/* No process can set a ctime. A folder's is left out, since a mount can move it. */
static const char *fingerprint(struct pool *pool, const struct git_file *file)
{
	const struct stat *const info = &file->info;
	const struct timespec time =
		S_ISDIR(info->st_mode) ? (struct timespec){ 0 } : info->st_ctim;
	return pool_printf(pool, "%c%ju %jd.%ld %o " LAYER_DIR "/%s", LISTED_FINGERPRINT,
			   (uintmax_t)info->st_ino, (intmax_t)time.tv_sec, time.tv_nsec,
			   info->st_mode, text_escape(pool, file->path));
}

int job_list(struct job *job, struct worker_shared *shared)
{
	struct pool *const pool = job->trees.pool;
	struct strings records = { 0 };
	struct git_files files;
	if (gitfile_list_tree(pool, job->trees.layer_fd, LAYER_UPPER, (struct strings){ 0 }, &files,
			      &shared->error) < 0)
		return -1;
	VECTOR_EACH(file, &files) {
		VECTOR_PUSH(pool, &records, fingerprint(pool, file));
		if (text_equal(file->path, LAYER_UPPER))
			continue;
		const char *const path = file->path + strlen(LAYER_UPPER "/");
		const bool is_folder = S_ISDIR(file->info.st_mode);
		if (!is_folder || trees_is_marked(&job->trees, path, "opaque"))
			VECTOR_PUSH(pool, &records,
				    pool_printf(pool, "%c%s", LISTED_CHANGED, path));
		if (!is_folder && !trees_is_whiteout(&file->info))
			VECTOR_PUSH(pool, &records,
				    pool_printf(pool, "%c%s", LISTED_WRITTEN, path));
	}
	const struct bytes text = text_join(pool, &records, "", '\0');
	if (file_write_all(job->out_fd, text.data, text.size) < 0 ||
	    lseek(job->out_fd, 0, SEEK_SET) < 0)
		return error_set(&shared->error, errno, "cannot list the held changes");
	return 0;
}

int job_diff(struct job *job, struct worker_shared *shared)
{
	struct changes changes;
	if (find_changes(job, &changes, &shared->error) < 0)
		return -1;
	return patch_show(&job->trees, &job->broker, &changes, &job->diff, &shared->error);
}

int job_convert_shown(struct job *job, struct worker_shared *shared)
{
	struct changes changes;
	if (find_changes(job, &changes, &shared->error) < 0)
		return -1;
	return patch_convert_shown(&job->trees, &job->broker, &changes, &shared->error);
}

/* Makes the steps of an apply, and fails if anything stands in its way. It writes nothing. */
static int plan(const struct job *job, struct apply *apply, struct error *err)
{
	const struct trees *const trees = &job->trees;
	struct gitdata *const gitdata = pool_alloc(trees->pool, sizeof(*gitdata));
	struct strings autorun;
	gitdata->trees = trees;
	*apply = (struct apply){ .trees = trees,
				 .paths = job->paths,
				 .overwrites = job->overwrites,
				 .survey = { .classify = gitdata_classify, .context = gitdata },
				 .copy_attributes = broker_copy_attributes,
				 .before_writing = broker_before_writing,
				 .context = &job->broker };
	if (apply_plan(apply, err) < 0)
		return -1;
	if (apply->refused.count)
		return error_set(
			err, 0,
			"%s: this is or would make a git dir, whose hooks and config would "
			"run on the host; remove it in the box or, if it is the host's, "
			"move it out of the task dir",
			trees_name_some(trees->pool, &apply->refused));
	if (apply_refuse_conflicts(apply, err) < 0 ||
	    broker_list_autorun(&job->broker, trees->pool, &gitdata->work_trees, &autorun, err) <
		    0 ||
	    aside_choose(apply, &autorun, err) < 0)
		return -1;
	return shown_check(trees, &apply->selected, &apply->paths, apply->journal.is_confirmed,
			   err);
}

int job_check(struct job *job, struct worker_shared *shared)
{
	struct apply apply;
	return plan(job, &apply, &shared->error) < 0
		       ? error_prefix(&shared->error, "nothing was applied")
		       : 0;
}

/* After an apply that leaves some changes held. What was shown of those still counts. */
static int keep_rest(const struct apply *apply, struct error *err)
{
	const struct trees *const trees = apply->trees;
	struct strings applied = { 0 };
	VECTOR_EACH(step, &apply->steps)
		if (step->is_done)
			VECTOR_PUSH(trees->pool, &applied, step->change.path);
	VECTOR_SORT(&applied, text_compare);
	if (settle_some(apply, err) < 0 || shown_forget(trees, &applied, err) < 0)
		return -1;
	return journal_end(trees, err);
}

int job_apply(struct job *job, struct worker_shared *shared)
{
	struct pool *const pool = job->trees.pool;
	struct error *const err = &shared->error;
	struct apply apply;
	if (plan(job, &apply, err) < 0)
		return error_prefix(err, "nothing was applied");
	apply.is_cancelled = &shared->is_cancelled;
	if (apply_stage(&apply, err) < 0)
		return error_prefix(err, "nothing was applied");

	const int result = apply_swap(&apply, &shared->count, err);
	aside_tell(&apply);
	if (result < 0) {
		error_add_context(err, "the apply was cut off after %" PRIu64 " changes",
				  shared->count);
		return error_fix(err,
				 "the box still holds all of them, and box apply writes the rest");
	}
	VECTOR_EACH(path, &apply.left_out)
		fprintf(stderr,
			"sbxrun: left out %s, a git dir that the box made, whose hooks and config "
			"would run on the host; run git init there if you want one\n",
			text_escape(pool, *path));

	const struct strings conflicts = apply_list_conflicts(&apply);
	if (!conflicts.count)
		return apply.paths.count ? keep_rest(&apply, err) : settle_all(&job->trees, err);
	if (keep_rest(&apply, err) < 0)
		return -1;
	return error_set(
		err, 0,
		"conflict: %s changed on the host during the apply, or is open for writing "
		"there, and stays held; the other %" PRIu64 " changes were applied",
		trees_name_some(pool, &conflicts), shared->count);
}

int job_clear_layer(struct job *job, struct worker_shared *shared)
{
	return settle_all(&job->trees, &shared->error);
}

int job_clear_stages(struct job *job, struct worker_shared *shared)
{
	const struct journal journal = journal_read(&job->trees);
	shared->count = journal_clear_stages(&job->trees, &journal);
	return 0;
}
