#include "review/apply.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "layers/layer.h"
#include "review/aside.h"
#include "review/journal.h"
#include "review/patch.h"
#include "review/patch_paths.h"
#include "review/settle.h"

enum {
	NAMES_SHOWN = 8,
	UNUSED_PATIENCE_MS = 10000
};

struct work {
	const struct trees *trees;
	const struct apply_request *request;
	struct journal journal;
	int64_t checked_ns; /* just before the survey */
	struct survey survey;
	struct steps steps;
	struct strings new_git_dirs; /* which are left out */
};

/* Returns NULL if there are none. */
static const char *name_refused(const struct steps *steps, bool for_git)
{
	struct pool *const pool = steps->trees->pool;
	const char *names = NULL, *last = NULL;
	size_t count = 0;
	VECTOR_EACH(step, steps) {
		const struct change *const change = &step->change;
		if (!(for_git ? change->is_git : change->is_conflict) ||
		    (last && !text_equal(last, ".") && trees_within(change->path, last)))
			continue;
		last = change->path;
		if (count++ < NAMES_SHOWN)
			names = pool_printf(pool, "%s%s%.80s", names ? names : "",
					    names ? ", " : "", last);
	}
	return count > NAMES_SHOWN
		       ? pool_printf(pool, "%s and %zu more", names, count - NAMES_SHOWN)
		       : names;
}

static int refuse_conflicts(const struct steps *steps, struct error *err)
{
	const char *const names = name_refused(steps, false);
	return !names ? 0
		      : error_set(
				err, 0,
				"conflict: %s changed on the host too; to keep both edits, run box "
				"commit and merge its branch; or look at box diff, and overwrite "
				"the host's with --force",
				names);
}

static int refuse_git(const struct steps *steps, struct error *err)
{
	const char *const names = name_refused(steps, true);
	return !names ? 0
		      : error_set(err, 0,
				  "%s: this is or would make a git dir, whose hooks and config "
				  "would run on the host; remove it in the box or, if it is the "
				  "host's, move it out of the task dir",
				  names);
}

static void add_step(struct steps *steps, const struct change *change, bool is_quiet)
{
	struct step *const step = &steps->items[steps->count++];
	*step = (struct step){ .change = *change, .target = change->path, .is_quiet = is_quiet };
	/* The new folder that it is in is the last step, or one of the folders above that. */
	const struct step *folder = steps->count > 1 && !is_quiet ? step - 1 : NULL;
	while (folder && !(step_makes_folder(folder) && trees_within(change->path, folder->target)))
		folder = folder->folder;
	step->folder = folder;
}

/* An apply that was cut off may have written all that a path had. */
static bool may_be_written(const struct work *work, const char *path)
{
	struct stat upper = { 0 };
	struct error unknown;
	if (work->journal.began_ns)
		trees_examine(work->trees->upper_fd, path, &upper, &unknown);
	return upper.st_mode != 0;
}

/* The paths that are to be written or left out, and the folders above them; sorted. */
static struct strings list_changed(const struct work *work)
{
	struct pool *const pool = work->trees->pool;
	struct strings paths = { 0 };
	VECTOR_EACH(step, &work->steps)
		VECTOR_PUSH(pool, &paths, step->change.path);
	VECTOR_EACH(path, &work->new_git_dirs)
		VECTOR_PUSH(pool, &paths, *path);
	for (size_t i = 0; i < paths.count; i++) {
		const char *const folder = path_parent(pool, paths.items[i]);
		if (!text_equal(paths.items[i], ".") &&
		    !text_equal(folder, paths.items[paths.count - 1]))
			VECTOR_PUSH(pool, &paths, folder);
	}
	return patch_paths_sort(pool, &paths);
}

static int choose_steps(struct work *work, struct error *err)
{
	struct pool *const pool = work->trees->pool;
	const struct strings named = patch_paths_sort(pool, &work->request->paths);
	const struct changes chosen = patch_paths_choose(pool, &named, &work->survey.changes);
	work->steps.items = pool_alloc(pool, (chosen.count + work->survey.touched.count + 1) *
						     sizeof(struct step));
	VECTOR_EACH(change, &chosen)
		if (change->is_new_git)
			VECTOR_PUSH(pool, &work->new_git_dirs, change->path);
		else
			add_step(&work->steps, change, false);
	VECTOR_EACH(change, &work->survey.touched)
		if (patch_paths_cover(&named, change->path))
			add_step(&work->steps, change, true);

	const struct strings changed = named.count ? list_changed(work) : named;
	VECTOR_EACH(path, &named)
		if (!patch_paths_have(&changed, *path) && !may_be_written(work, *path))
			return error_set(err, 0,
					 "the box holds no change at %s; sbxrun box diff shows "
					 "those that it has",
					 *path);
	return 0;
}

/* That apply found no conflict, but the bases do not tell its traces from the host's work. */
static void judge_by_journal(struct work *work)
{
	VECTOR_EACH(change, &work->survey.changes)
		change->is_conflict = change->is_conflict && change->old.st_mode &&
				      !S_ISDIR(change->old.st_mode) &&
				      trees_ns(change->old.st_ctim) > work->journal.began_ns;
}

/* Changes nothing. */
static int plan(struct work *work, struct error *err)
{
	const struct trees *const trees = work->trees;
	struct bases bases;
	work->steps.trees = trees;
	work->steps.overwrites = work->request->overwrites;
	work->journal = journal_read(trees);
	work->checked_ns = bases_now_ns();
	if (bases_read(trees, &bases, err) < 0 ||
	    changes_survey(trees, &bases, &work->survey, err) < 0)
		return -1;
	if (work->journal.is_unrecorded)
		judge_by_journal(work);
	if (choose_steps(work, err) < 0 || refuse_git(&work->steps, err) < 0 ||
	    (!work->steps.overwrites && refuse_conflicts(&work->steps, err) < 0) ||
	    aside_choose(&work->steps, &work->survey.work_trees, err) < 0)
		return error_prefix(err, "nothing was applied");
	return patch_confirm(trees, &work->survey.changes, &work->request->paths,
			     work->journal.is_confirmed, err);
}

int apply_check(const struct trees *trees, const struct apply_request *request, struct error *err)
{
	return plan(&(struct work){ .trees = trees, .request = request }, err);
}

static int sync_task_dir(const struct work *work, struct error *err)
{
	AUTO_CLOSE int fd = path_open_exact(work->trees->host_fd, ".", O_RDONLY | O_DIRECTORY);
	if (work->steps.count && (fd < 0 || syncfs(fd) < 0))
		return error_set(err, errno, "cannot get the changes onto the disk");
	return 0;
}

/* After a failure the task dir and the box are as they were. */
static int prepare(struct work *work, struct error *err)
{
	const struct trees *const trees = work->trees;
	const struct apply_request *const request = work->request;
	const bool is_resumed = work->journal.began_ns != 0;
	struct error ignored;
	journal_clear_stages(trees, &work->journal);
	if (journal_begin(trees, &work->journal, err) == 0 &&
	    stage_all(&work->steps, journal_stage_name(trees->pool, &work->journal), err) == 0 &&
	    sync_task_dir(work, err) == 0 &&
	    (!swap_check_all(&work->steps) || refuse_conflicts(&work->steps, err) == 0) &&
	    (!work->steps.count || request->before_writing(request->context, err) == 0))
		return 0;
	journal_clear_stages(trees, &work->journal);
	if (!is_resumed)
		journal_end(trees, &ignored);
	if (err->code == ENOSPC || err->code == EDQUOT)
		error_add_fix(err, "make room in %s, and apply again", trees->policy->task_dir);
	return error_prefix(err, "nothing was applied");
}

/* What was seen of the changes that stay held still counts for the next apply. */
static int keep_rest(const struct work *work, struct error *err)
{
	const struct trees *const trees = work->trees;
	struct strings applied = { 0 };
	VECTOR_EACH(step, &work->steps)
		if (step->is_done)
			VECTOR_PUSH(trees->pool, &applied, step->change.path);
	if (settle_some(&work->steps, err) < 0 || patch_forget(trees, &applied, err) < 0)
		return -1;
	return journal_end(trees, err);
}

static int write_steps(struct work *work, uint64_t *count, struct error *err)
{
	/* It would come if the host opened a file during the moment that swap.c has a lease on it.
	 */
	signal(SIGIO, SIG_IGN);
	settle_before(&work->steps, &work->survey.changes, work->checked_ns);
	const int result = swap_all(&work->steps, err);
	journal_clear_stages(work->trees, &work->journal);
	VECTOR_EACH(step, &work->steps)
		*count += step->is_done && !step->is_quiet;
	aside_tell(&work->steps);
	if (result == 0 && sync_task_dir(work, err) == 0)
		return 0;
	error_add_context(err, "the apply was cut off after %" PRIu64 " changes", *count);
	return error_fix(err, "the box still holds all of them, and box apply writes the rest");
}

int apply_all(const struct trees *trees, struct apply *apply, struct error *err)
{
	struct work work = { .trees = trees,
			     .request = &apply->request,
			     .steps = { .outside_fd = apply->outside_fd,
					.is_cancelled = &apply->is_cancelled } };
	if (layer_wait_unused(trees->layer_fd, UNUSED_PATIENCE_MS, err) < 0 ||
	    plan(&work, err) < 0 || prepare(&work, err) < 0 ||
	    write_steps(&work, &apply->count, err) < 0)
		return -1;
	VECTOR_EACH(path, &work.new_git_dirs)
		fprintf(stderr,
			"sbxrun: left out %s, a git dir that the box made, whose hooks and config "
			"would run on the host; run git init there if you want one\n",
			text_escape(trees->pool, *path));

	const char *const conflicts = name_refused(&work.steps, false);
	if ((conflicts || apply->request.paths.count ? keep_rest(&work, err)
						     : settle_all(trees, err)) < 0)
		return -1;
	return !conflicts ? 0
			  : error_set(err, 0,
				      "conflict: %s changed on the host during the apply, or is "
				      "open for writing there, and stays held; the other %" PRIu64
				      " changes were applied",
				      conflicts, apply->count);
}
