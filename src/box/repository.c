/* What src/git needs to know of a box: its state folder, its jail and its held changes. */
#include "box/repository.h"

#include <fcntl.h>
#include <sys/xattr.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "box/daemon.h"
#include "box/script.h"
#include "git/files.h"
#include "layers/layer.h"
#include "plan/git.h"
#include "plan/grants.h"
#include "plan/seal.h"
#include "review/review.h"

#define UPPER LAYER_DIR "/" LAYER_UPPER

/* It exists if the box has ever run with fs.task = write, or been applied. */
#define NOTE_WROTE "git-wrote"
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

/*
 * Finds the host's repository by the same rules as for a jail. Returns 1, or 0 if there is none or
 * the policy hides it; then `err` says which.
 */
static int find_repository(struct box *box, struct git_summary *found, struct error *err)
{
	/* The repository is the same whatever a jail may do with the task dir. */
	struct policy *const reading = pool_alloc(box->pool, sizeof(*reading));
	*reading = box->policy;
	reading->fs.task.value = TASK_READ;
	reading->fs.ro = reading->fs.rw = reading->fs.device = (struct policy_list){ 0 };

	struct view view = { 0 };
	struct git_summary git;
	if (grants_add(box->pool, reading, &view, err) < 0 ||
	    seal_add(box->pool, reading, &view, err) < 0 ||
	    git_add(box->pool, reading, &view, &git, err) < 0)
		return -1;
	if (view.failure)
		return error_set(err, 0, "%s", view.failure);
	if (!git.is_shown)
		error_format(err, 0,
			     "%s is not a git repository, so there is no branch to commit to",
			     view.task_source);
	else if (path_within_any(git.common_dir, &git.reach.hidden))
		error_format(err, 0, "the box hides %s, so git cannot run on its work",
			     git.common_dir);
	else
		*found = git;
	return found->is_shown;
}

/* Returns what find_repository() does. A host without git can still run a box. */
static int open_job(struct box *box, struct git_job *job, struct error *err)
{
	*job = (struct git_job){ .pool = box->pool,
				 .name = box->name,
				 .state_dir = box->dir,
				 .state_fd = box->dir_fd,
				 .run = box_run_git_script,
				 .context = box };
	git_find(box->pool, &box->policy, &job->git, err);
	return find_repository(box, &job->host, err);
}

int repository_note_written(const struct box *box, struct error *err)
{
	if (mknodat(box->dir_fd, NOTE_WROTE, S_IFREG | 0600, 0) < 0 && errno != EEXIST)
		return error_set(err, errno, "cannot make %s/" NOTE_WROTE, box->dir);
	return 0;
}

int repository_prepare(struct box *box, struct error *err)
{
	const uint64_t mode = box->policy.fs.task.value;
	struct git_job job;
	if (mode == TASK_WRITE && repository_note_written(box, err) < 0)
		return -1;
	const int found = mode < TASK_TEMP ? 0 : open_job(box, &job, err);
	return found <= 0 ? found : gitjob_prepare(&job, err);
}

/* Whether the box has replaced this folder of the task dir with a new one. */
static bool is_opaque(const struct box *box, const char *dir)
{
	char mark;
	AUTO_CLOSE int fd = path_open_exact(box->dir_fd, dir, O_RDONLY | O_DIRECTORY);
	return fd >= 0 && fgetxattr(fd, "user.overlay.opaque", &mark, 1) == 1 && mark == 'y';
}

/* Lists the held changes in `request`. Returns a text that changes whenever they do, or NULL. */
static const char *describe_held(struct box *box, struct git_request *request, struct error *err)
{
	struct pool *const pool = box->pool;
	struct strings lines = { 0 };
	struct git_files files;
	if (gitfile_list_tree(pool, box->dir_fd, UPPER, (struct strings){ 0 }, &files, err) < 0)
		return NULL;
	VECTOR_EACH(file, &files) {
		const mode_t mode = file->info.st_mode;
		if (file != files.items && (!S_ISDIR(mode) || is_opaque(box, file->path)))
			VECTOR_PUSH(pool, &request->changed, file->path + strlen(UPPER "/"));
		/* A character device stands for a removed path. */
		if (!S_ISDIR(mode) && !S_ISCHR(mode))
			VECTOR_PUSH(pool, &request->written, file->path + strlen(UPPER "/"));
		/* A change time cannot be forged. A folder's is left out: a mount can alter it. */
		const struct timespec changed =
			S_ISDIR(mode) ? (struct timespec){ 0 } : file->info.st_ctim;
		VECTOR_PUSH(pool, &lines,
			    pool_printf(pool, "%ju %jd.%ld %o %s", (uintmax_t)file->info.st_ino,
					(intmax_t)changed.tv_sec, changed.tv_nsec, mode,
					text_escape(pool, file->path)));
	}
	return text_join(pool, &lines, "", '\n').data;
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
				       .scope = has(box, NOTE_WROTE) ? GIT_SCOPE_ALL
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
	const char *const held = describe_held(box, &request, err), *complete;
	if (!held || gitjob_commit(&job, &request, &complete, err) < 0)
		return -1;
	if (!complete || request.scope == GIT_SCOPE_NONE)
		return 0;
	return file_replace(box->pool, box->dir_fd, NOTE_COVERED,
			    text_bytes(pool_printf(box->pool, "%s\n%s", complete, held)), err);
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
	const char *const held = describe_held(box, &(struct git_request){ 0 }, &doubt);
	return held && noted.data && text_equal(noted.data, held) &&
	       open_job(box, &job, &doubt) > 0 && gitjob_is_on_host(&job, commit);
}
