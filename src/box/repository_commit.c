/* repository_commit(): what goes on the branch, and whether it may. */
#include <fcntl.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "box/repository.h"
#include "box/repository_branch.h"
#include "box/repository_intake.h"
#include "box/repository_notes.h"
#include "box/repository_snapshot.h"
#include "box/warden.h"

struct committing {
	struct box *box;
	struct origin origin;
	int git_fd; /* the box's git dir */
	const struct intake *intake;
	struct branch branch;
	struct saved saved;
	struct snapshot_request request;
	struct bytes layer; /* its description before the snapshot */
};

static bool exists(int dir_fd, const char *path)
{
	AUTO_CLOSE int fd = path_open_exact(dir_fd, path, O_PATH);
	return fd >= 0;
}

static int find_origin(struct box *box, struct origin *origin, struct error *err)
{
	if (box->policy.fs.task.value == TASK_NONE)
		return error_set(
			err, 0,
			"box %s has fs.task = none, so git cannot run on its work; held "
			"changes can still be had with `sbxrun box diff` and `sbxrun box apply`",
			box->name);
	const int found = origin_find(box->pool, &box->policy, origin, err);
	if (found != 0)
		return found < 0 ? -1 : 0;
	if (origin->is_hidden)
		return error_set(err, 0, "box %s hides %s, so git cannot run on its work",
				 box->name, origin->layout.common_dir);
	return error_set(err, 0,
			 "%s is not a git repository, so there is no branch to commit to; held "
			 "changes can be had with `sbxrun box diff` and `sbxrun box apply`",
			 origin->view.task_source);
}

/* The task dir may have become a repository since the box last started. */
static int open_git_dir(struct box *box, struct error *err)
{
	if (!exists(box->dir_fd, GITBOX_DIR)) {
		if (box->policy.fs.task.value == TASK_READ)
			return error_set(err, 0,
					 "box %s has fs.task = read, so it has no work to commit",
					 box->name);
		if (box_is_running(box))
			return error_set(err, 0,
					 "the task dir was no repository when box %s started; run "
					 "`sbxrun box stop %s` first",
					 box->name, box->name);
		if (repository_prepare(box, err) < 0)
			return -1;
	}
	const int fd = path_open_exact(box->dir_fd, GITBOX_DIR, O_PATH | O_DIRECTORY);
	return fd < 0 ? error_set(err, errno, "cannot open %s/" GITBOX_DIR, box->dir) : fd;
}

static int find_heads(struct committing *work, struct error *err)
{
	struct pool *const pool = work->box->pool;
	struct refs refs, start;
	if (refs_read(pool, work->git_fd, "", &refs, err) < 0)
		return error_prefix(err, "cannot read the box's refs");
	if (notes_read_start(work->box, &start, err) < 0)
		return -1;

	const char *const head = work->origin.head;
	const struct ref *const ref = refs_find(&refs, refs_follow(&refs, head));
	if (!refs_find(&refs, head) || (ref && !refs_is_id(ref->value)))
		return error_set(err, 0, "the box's HEAD is damaged; mend it in the box");
	work->request.head = refs_resolve(&refs, head);
	work->request.first = "";
	VECTOR_EACH(tip, &start)
		if (text_equal(tip->name, NOTES_FIRST_HEAD))
			work->request.first = tip->value;
	return 0;
}

static int choose_scope(struct committing *work, struct error *err)
{
	struct box *const box = work->box;
	struct snapshot_request *const request = &work->request;
	const uint64_t mode = box->policy.fs.task.value;
	const bool wrote = exists(box->dir_fd, NOTES_WROTE);
	if (mode == TASK_TEMP && !wrote && !exists(box->dir_fd, LAYER_DIR)) {
		request->scope = SNAPSHOT_NONE;
		return 0;
	}
	/* What was changed since the box was narrowed to temp must not be kept. */
	if (mode == TASK_TEMP && box_stop(box, err) < 0)
		return -1;

	/* In a sparse checkout, only the index can tell a deleted file from an absent one. */
	const char *const sparse =
		pool_printf(box->pool, "%sinfo/sparse-checkout", work->origin.own);
	request->scope = wrote || exists(work->git_fd, sparse) ? SNAPSHOT_ALL : SNAPSHOT_LISTED;
	return notes_describe_layer(box, &work->layer, &request->changed, err);
}

static int is_in_history(const struct committing *work, const char *id, const char *of,
			 struct error *err)
{
	if (!id[0] || !of[0])
		return !id[0];
	return intake_reaches(work->intake, &(struct strings){ &of, 1, 1 }, id, err);
}

/* While the box's HEAD stays where it is, each commit goes on top of the one before. */
static int choose_parent(struct committing *work, struct error *err)
{
	const struct saved *const saved = &work->saved;
	struct snapshot_request *const request = &work->request;
	request->last = saved->commit;
	request->parent = request->head;
	if (!saved->commit[0] || !text_equal(saved->head, request->head))
		return 0;
	const int is_kept = is_in_history(work, saved->commit, work->branch.tip, err);
	if (is_kept > 0)
		request->parent = saved->commit;
	return is_kept < 0 ? -1 : 0;
}

static int move_branch(struct committing *work, const char *commit, const char *pack,
		       struct error *err)
{
	struct box *const box = work->box;
	const char *const tip = work->branch.tip, *const name = work->branch.name;
	const bool is_own = tip[0] && (text_equal(tip, work->saved.commit) ||
				       text_equal(tip, work->saved.previous));
	struct saved next = { commit, work->request.head, is_own ? tip : "",
			      is_own ? work->saved.foreign : tip };
	const int keeps_foreign = is_in_history(work, next.foreign, commit, err);
	const int keeps_tip = is_in_history(work, tip, commit, err);
	if (keeps_foreign < 0 || keeps_tip < 0)
		return -1;
	if (!keeps_foreign)
		return error_set(
			err, 0,
			"%s has commits that this box did not put there; run `git merge %s` "
			"in the box, or rename the branch with `git branch -m`",
			name, next.foreign);

	/* Noted first, so that the branch is known as the box's own wherever this is cut off. */
	if (notes_write_saved(box, &next, err) < 0 ||
	    branch_move(&work->branch, work->intake->fd, pack, commit, err) < 0)
		return -1;
	next.previous = "";
	printf("%s is now at %.12s\n", name, commit);
	if (!keeps_tip)
		printf("it replaces %.12s, which the box's HEAD has moved away from\n", tip);
	return notes_write_saved(box, &next, err);
}

static int deliver(struct committing *work, const struct snapshot *snapshot, struct error *err)
{
	const char *const commit = snapshot->commit, *const tip = work->branch.tip;
	const char *pack;
	if (!commit[0] || (!tip[0] && text_equal(commit, work->request.first))) {
		printf("nothing to commit\n");
		return 0;
	}
	if (intake_add_pack(work->intake, snapshot->pack_fd, commit, &work->request.known, &pack,
			    err) < 0)
		return error_prefix(err, "the box's commits were not taken");

	/* The branch may be ahead because others have built on it, or because the box went back. */
	const int is_there = text_equal(tip, work->saved.commit)
				     ? text_equal(tip, commit)
				     : is_in_history(work, commit, tip, err);
	if (is_there == 0)
		return move_branch(work, commit, pack, err);
	if (is_there > 0)
		printf("nothing to commit: %s has all of it\n", work->branch.name);
	return is_there < 0 ? -1 : 0;
}

static void say_what_is_left(const struct committing *work, const struct snapshot *snapshot)
{
	if (work->request.scope == SNAPSHOT_NONE)
		printf("left out: anything uncommitted, since fs.task is temp\n");
	if (snapshot->ignored)
		printf("left out: %lu changed path%s that git ignores\n", snapshot->ignored,
		       snapshot->ignored == 1 ? "" : "s");
	if (snapshot->others)
		printf("left out: %lu changed path%s that git cannot record here (hidden, "
		       "protected, "
		       "special, or in a submodule or nested repository)\n",
		       snapshot->others, snapshot->others == 1 ? "" : "s");

	struct strings unsaved = { 0 };
	struct error doubt;
	repository_list_unsaved(work->box, &unsaved, &doubt);
	VECTOR_EACH(phrase, &unsaved)
		printf("still only in the box: %s\n", *phrase);
}

static int commit_work(struct committing *work, struct snapshot *snapshot, struct error *err)
{
	struct box *const box = work->box;
	if (branch_read(&work->branch, err) < 0 || notes_read_saved(box, &work->saved, err) < 0 ||
	    choose_scope(work, err) < 0 || find_heads(work, err) < 0 ||
	    choose_parent(work, err) < 0)
		return -1;
	work->request.known = refs_ids(box->pool, &work->branch.refs);
	if (snapshot_make(box, &work->origin, work->git_fd, work->intake->fd, &work->request,
			  snapshot, err) < 0)
		return -1;
	const int result = deliver(work, snapshot, err);
	fd_close(&snapshot->pack_fd);
	if (result < 0 || !work->layer.data || snapshot->ignored || snapshot->others)
		return result;
	return notes_write_covered(box, snapshot->commit, work->layer, err);
}

int repository_commit(struct box *box, const char *message, struct error *err)
{
	struct pool *const pool = box->pool;
	struct committing work = { .box = box };
	if (message && !message[strspn(message, " \t\r\n")])
		return error_set(err, 0, "the commit message is empty");
	work.request.message =
		message ? message : pool_printf(pool, "Save the work of box %s", box->name);
	if (find_origin(box, &work.origin, err) < 0)
		return -1;

	AUTO_CLOSE int git_fd = open_git_dir(box, err);
	AUTO_CLOSE int host_fd = git_fd < 0 ? -1 : origin_open(&work.origin, err);
	AUTO_INTAKE struct intake intake = { .fd = -1 };
	if (host_fd < 0 || intake_open(box, &work.origin, host_fd, &intake, err) < 0)
		return -1;
	work.git_fd = git_fd;
	work.intake = &intake;
	work.branch = (struct branch){
		.pool = pool,
		.host_fd = host_fd,
		.name = pool_printf(pool, "sbx/%s", box->name),
		.is_bare = text_equal(origin_setting(&work.origin, "core", "bare"), "true"),
	};

	struct snapshot snapshot;
	if (commit_work(&work, &snapshot, err) < 0)
		return -1;
	intake_close(&intake);
	say_what_is_left(&work, &snapshot);
	return 0;
}
