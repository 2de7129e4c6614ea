/*
 * A hidden file reads as empty, and a hidden folder lists as empty. The job's index starts with a
 * mark on their files (scan_index.c), but a box can come to hide more paths later.
 */
#include <fcntl.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"
#include "git/job_steps.h"

/* In a sparse checkout, git clears the first mark where it finds a file. */
static const char script[] =
	"export GIT_DIR=$1 GIT_WORK_TREE=$PWD\n"
	"mapfile -td '' paths\n"
	"git --literal-pathspecs ls-files -z -- \"${paths[@]}\" >/tmp/tracked || exit\n"
	"[[ -s /tmp/tracked ]] || exit 0\n"
	"for mark in skip-worktree assume-unchanged; do\n"
	"	git update-index \"--$mark\" -z --stdin </tmp/tracked\n"
	"done\n";

static void mark_in(const struct git_job *job, const struct git_dir *dir)
{
	struct pool *const pool = job->pool;
	struct strings paths = { 0 };
	VECTOR_EACH(path, &job->host.reach.hidden)
		if (path_within(*path, dir->work_tree) && !text_equal(*path, dir->work_tree) &&
		    !path_within(*path, job->state_dir) && !path_within(job->state_dir, *path))
			VECTOR_PUSH(pool, &paths, *path + strlen(dir->work_tree) + 1);
	VECTOR_KEEP(path, &paths, !text_starts(*path, ".git/"));
	if (!paths.count)
		return;
	AUTO_CLOSE int input_fd = file_from_bytes("paths", text_join(pool, &paths, "", '\0'));
	AUTO_CLOSE int null_fd = open("/dev/null", O_WRONLY | O_CLOEXEC);
	const char *const *const words = WORDS(script, path_join(pool, GITJOB_FOLDER, dir->name));
	gitjob_run_script(
		job,
		(struct git_script){ GIT_JAIL_FOLDER, words, { input_fd, null_fd }, GITJOB_DIR },
		ERROR_IGNORED);
}

void gitjob_mark_hidden(const struct git_job *job)
{
	VECTOR_EACH(dir, &job->host.dirs)
		if (dir->work_tree)
			mark_in(job, dir);
}
