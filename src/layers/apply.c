#include "layers/apply.h"

#include <fcntl.h>
#include <signal.h>

#include "base/cleanup.h"
#include "layers/settle.h"

static void add_step(struct apply *apply, const struct change *change, bool is_touch)
{
	struct step *const step = &apply->steps.items[apply->steps.count++];
	*step = (struct step){ .change = *change, .target = change->path, .is_touch = is_touch };
	/* The new folder that it is in is the last step, or one of the folders above that. */
	const struct step *folder = apply->steps.count > 1 && !is_touch ? step - 1 : NULL;
	while (folder && !(change_makes_folder(&folder->change) &&
			   trees_within(change->path, folder->target)))
		folder = folder->folder;
	step->folder = folder;
}

static void add_steps(struct apply *apply)
{
	struct pool *const pool = apply->trees->pool;
	/* Steps point to each other, so the array must never move. */
	apply->steps.capacity = apply->selected.count + apply->survey.touched.count;
	apply->steps.items = pool_alloc(pool, (apply->steps.capacity + 1) * sizeof(struct step));
	VECTOR_EACH(change, &apply->selected)
		if (change->treatment == TREAT_APPLY)
			add_step(apply, change, false);
		else if (change->treatment == TREAT_LEAVE_OUT)
			VECTOR_PUSH(pool, &apply->left_out, change->path);
		else
			VECTOR_PUSH(pool, &apply->refused, change->path);
	VECTOR_EACH(change, &apply->survey.touched)
		if (trees_is_selected(&apply->paths, change->path))
			add_step(apply, change, true);
}

static bool has_change_at(const struct apply *apply, const char *path)
{
	return changes_any_within(&apply->survey.changes, path) ||
	       changes_any_within(&apply->survey.touched, path) ||
	       /* An apply that was cut off may have written all the changes at this path. */
	       (apply->journal.began_ns && trees_stat(apply->trees->upper_fd, path).st_mode);
}

/*
 * For a journal of the old format. Its apply found no conflict, but left bases that take its own
 * writes for the host's. So only a file that has changed since it began is a conflict.
 */
static void judge_by_journal(struct apply *apply)
{
	VECTOR_EACH(change, &apply->survey.changes)
		change->is_conflict = change->is_conflict && change->old.st_mode &&
				      !S_ISDIR(change->old.st_mode) &&
				      trees_ns(change->old.st_ctim) > apply->journal.began_ns;
}

int apply_plan(struct apply *apply, struct error *err)
{
	apply->journal = journal_read(apply->trees);
	apply->checked_ns = bases_now_ns();
	if (changes_find(apply->trees, &apply->survey, err) < 0)
		return -1;
	if (apply->journal.is_old_format)
		judge_by_journal(apply);
	VECTOR_EACH(path, &apply->paths)
		if (!has_change_at(apply, *path))
			return error_set(err, 0,
					 "the box holds no change at %s; sbxrun box diff shows "
					 "those that it has",
					 *path);
	apply->selected = changes_select(apply->trees->pool, &apply->survey.changes, &apply->paths);
	add_steps(apply);
	return 0;
}

struct strings apply_list_conflicts(const struct apply *apply)
{
	struct strings paths = { 0 };
	VECTOR_EACH(step, &apply->steps)
		if (step->change.is_conflict)
			VECTOR_PUSH(apply->trees->pool, &paths, step->change.path);
	return paths;
}

int apply_refuse_conflicts(const struct apply *apply, struct error *err)
{
	const struct strings paths = apply_list_conflicts(apply);
	if (apply->overwrites || !paths.count)
		return 0;
	return error_set(err, 0,
			 "conflict: %s changed on the host too; to keep both edits, run box commit "
			 "and merge its branch; or look at box diff, and overwrite the host's with "
			 "--force",
			 trees_name_some(apply->trees->pool, &paths));
}

static int sync_task_dir(const struct apply *apply, struct error *err)
{
	AUTO_CLOSE int fd = path_open_exact(apply->trees->host_fd, ".", O_RDONLY | O_DIRECTORY);
	if (apply->steps.count && (fd < 0 || syncfs(fd) < 0))
		return error_set(err, errno, "cannot get the changes onto the disk");
	return 0;
}

static int stage_and_check(struct apply *apply, struct error *err)
{
	if (journal_begin(apply->trees, &apply->journal, err) < 0 || stage_all(apply, err) < 0 ||
	    sync_task_dir(apply, err) < 0)
		return -1;
	/* Staging takes time, during which the host may have changed some of the paths. */
	swap_check_all(apply);
	if (apply_refuse_conflicts(apply, err) < 0)
		return -1;
	return apply->steps.count ? apply->before_writing(apply->context, err) : 0;
}

int apply_stage(struct apply *apply, struct error *err)
{
	const struct trees *const trees = apply->trees;
	const bool is_resumed = apply->journal.began_ns != 0;
	struct error ignored;
	journal_clear_stages(trees, &apply->journal);
	if (stage_and_check(apply, err) == 0)
		return 0;
	journal_clear_stages(trees, &apply->journal);
	if (!is_resumed)
		journal_end(trees, &ignored);
	if (err->code == ENOSPC || err->code == EDQUOT)
		error_add_fix(err, "make room in %s, and apply again", trees->task_dir);
	return -1;
}

int apply_swap(struct apply *apply, uint64_t *count, struct error *err)
{
	/* The kernel sends SIGIO if the host opens a file while swap.c has a lease on it. */
	signal(SIGIO, SIG_IGN);
	settle_before(apply);
	const int result = swap_all(apply, err);
	journal_clear_stages(apply->trees, &apply->journal);
	VECTOR_EACH(step, &apply->steps)
		*count += step->is_done && !step->is_touch;
	return result < 0 ? -1 : sync_task_dir(apply, err);
}
