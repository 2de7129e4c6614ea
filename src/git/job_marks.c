/*
 * A hidden file reads as empty, and a hidden folder lists as empty. The job's index starts with a
 * mark on their files (scan_index.c), but a box can come to hide more paths later.
 */
#include <fcntl.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"
#include "git/job_steps.h"

/*
 * Git gets a fresh git dir and a copy of the job's index, since the job's settings and hooks would
 * run its code outside its policy. Without the objects, git expands a sparse index to one that
 * lacks folders, and only warns; the second try keeps it sparse. In a sparse checkout, git clears
 * the first mark where it finds a file.
 */
static const char script[] =
	"export GIT_DIR=/tmp/git GIT_WORK_TREE=$PWD GIT_DEFAULT_HASH=$2\n"
	"cd \"$1\" && [[ -f index ]] && mapfile -td '' paths || exit\n"
	"git init -q --template= && git config core.splitIndex false || exit\n"
	"ln -s \"$1\"/sharedindex.* \"$1\"/info $GIT_DIR\n"
	"mark() {\n"
	"	cp -p index $GIT_DIR/index || return\n"
	"	git --literal-pathspecs ls-files -z \"$@\" -- \"${paths[@]}\" >/tmp/listed || "
	"return\n"
	"	grep -azv '/$' /tmp/listed >/tmp/tracked || exit 0\n"
	"	git update-index --skip-worktree -z --stdin </tmp/tracked &&\n"
	"		git update-index --assume-unchanged -z --stdin </tmp/tracked &&\n"
	"		[[ ! -s /tmp/said ]]\n"
	"} 2>/tmp/said\n"
	"if ! mark; then\n"
	"	for key in core.sparseCheckout{,Cone} index.sparse; do git config $key true; done\n"
	"	mark --sparse || exit\n"
	"fi\n"
	"rm -f index.new && cp $GIT_DIR/index index.new && mv -T index.new index\n";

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
	const char *const *const words =
		WORDS(script, path_join(pool, GITJOB_FOLDER, dir->name),
		      gitconfig_is_sha256(&dir->settings) ? "sha256" : "sha1");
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
