#include "box/unsaved.h"

#include <fcntl.h>
#include <inttypes.h>

#include "base/cleanup.h"
#include "base/path.h"
#include "base/text.h"
#include "box/checkpoint.h"
#include "box/daemon.h"
#include "box/git_dir.h"
#include "box/script.h"
#include "git/files.h"
#include "layers/stack.h"
#include "review/review.h"

/* A commit that has all of the held changes, then the description that they had at the time. */
#define NOTE_COVERED "git-covered"

#define OTHER_WAYS "held changes can be had with `sbxrun box diff` and `sbxrun box apply`"
#define BY_COMMIT \
	"sbxrun box commit (which leaves out ignored files, stashes, other refs and checkpoints)"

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
	return review_check(&box->policy, &(struct apply_request){ 0 }, ERROR_IGNORED) == 0;
}

int unsaved_commit(struct box *box, const char *message, struct error *err)
{
	const bool is_temp = box->policy.fs.task.value == TASK_TEMP;
	struct git_request request = { .message = message, .can_apply = can_apply };
	request.scope = is_temp && !has(box, LAYER_DIR) ? GIT_SCOPE_NONE : GIT_SCOPE_CHANGED;
	if (has(box, GIT_DIR_NOTE_WROTE))
		request.scope = GIT_SCOPE_ALL;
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

/* Whether the last unsaved_commit() saved exactly what the task dir holds now. */
static bool is_committed(struct box *box)
{
	struct git_job job;
	struct bytes noted;
	if (gitfile_read(box->pool, box->dir_fd, NOTE_COVERED, MAX_NOTE_BYTES, &noted,
			 ERROR_IGNORED) <= 0)
		return false;
	const char *const commit = strsep(&noted.data, "\n");
	struct held_files held;
	return noted.data && review_list(box->pool, &box->policy, &held, ERROR_IGNORED) == 0 &&
	       text_equal(noted.data, held.fingerprint) && open_job(box, &job, ERROR_IGNORED) > 0 &&
	       gitjob_is_on_host(&job, commit);
}

/* A layer that cannot be read counts as changed. */
static bool has_changed_image(const struct box *box)
{
	struct pool *const pool = box->pool;
	const char *const dir = box->policy.box_dir;
	struct strings layers, names;
	if (!has(box, STACK_ROOT))
		return false;
	if (stack_list_frozen(pool, dir, STACK_ROOT, &layers, ERROR_IGNORED) < 0)
		return true;
	VECTOR_PUSH(pool, &layers, path_join(pool, dir, STACK_ROOT "/" LAYER_UPPER));
	VECTOR_EACH(layer, &layers)
		if (file_list_dir(pool, AT_FDCWD, *layer, &names) < 0 ? errno != ENOENT
								      : names.count > 0)
			return true;
	return false;
}

/* Which kinds of unsaved work a box has, of those that box apply or box commit can keep. */
struct keepable {
	bool has_paths, has_commits;
};

static struct strings list_work(struct box *box, struct keepable *keepable)
{
	struct pool *const pool = box->pool;
	struct strings phrases = { 0 };
	struct git_job job;
	struct error doubt;
	uint64_t count;
	if (review_count(&box->policy, &count, &doubt) < 0)
		VECTOR_PUSH(pool, &phrases,
			    pool_printf(pool, "changes that cannot be checked (%s)", doubt.text));
	else if (count && !is_committed(box))
		VECTOR_PUSH(pool, &phrases,
			    pool_printf(pool, "%" PRIu64 " changed path%s", count,
					count == 1 ? "" : "s"));
	*keepable = (struct keepable){ .has_paths = phrases.count > 0 };
	if (has_changed_image(box))
		VECTOR_PUSH(pool, &phrases,
			    "changes to its image (only sbxrun box get saves those)");
	const size_t checkpoints = checkpoint_list(box).count;
	if (checkpoints)
		VECTOR_PUSH(pool, &phrases,
			    pool_printf(pool, "%zu checkpoint%s", checkpoints,
					checkpoints == 1 ? "" : "s"));
	if (!has(box, GITJOB_DIR))
		return phrases;
	open_job(box, &job, &doubt);
	if (gitjob_list_unsaved(&job, &phrases, &doubt) < 0)
		VECTOR_PUSH(pool, &phrases,
			    pool_printf(pool, "git work that cannot be checked (%s)", doubt.text));
	VECTOR_EACH(phrase, &phrases)
		keepable->has_commits |= text_starts(*phrase, GITJOB_COMMITS);
	return phrases;
}

struct strings unsaved_list(struct box *box)
{
	return list_work(box, &(struct keepable){ 0 });
}

static const char *advise_keeping(const struct box *box, struct keepable keepable)
{
	if (keepable.has_paths && has(box, GITJOB_DIR))
		return "keep the changed paths with sbxrun box apply or " BY_COMMIT ", or ";
	if (keepable.has_paths)
		return "keep the changed paths with sbxrun box apply, or ";
	return keepable.has_commits ? "keep its commits with " BY_COMMIT ", or " : "";
}

static int refuse_loss(struct box *box, struct error *err)
{
	struct keepable keepable;
	const struct strings phrases = list_work(box, &keepable);
	if (!phrases.count)
		return 0;
	return error_set(
		err, 0, "box %s has unsaved work: %.600s; %sdrop it all with sbxrun box rm --force",
		box->name, text_list(box->pool, &phrases, ", "), advise_keeping(box, keepable));
}

int unsaved_remove_box(struct box *box, bool is_forced, struct error *err)
{
	/* It checks before the stop, so that a refused box keeps running, and again after it. */
	if (box_is_running(box) && !is_forced && refuse_loss(box, err) < 0)
		return -1;
	if (box_stop(box, err) < 0 || (!is_forced && refuse_loss(box, err) < 0) ||
	    audit_write(&box->audit, "remove", is_forced ? "forced" : NULL, true, NULL, err) < 0)
		return -1;
	review_abandon(&box->policy);
	return checkpoint_remove_box(box, err);
}
