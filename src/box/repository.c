#include "box/repository.h"

#include <fcntl.h>
#include <sys/xattr.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "box/daemon.h"
#include "box/git_dir.h"
#include "box/script.h"
#include "git/files.h"
#include "layers/layer.h"
#include "review/review.h"

#define UPPER LAYER_DIR "/" LAYER_UPPER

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
