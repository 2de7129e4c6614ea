/* sbxrun box diff and sbxrun box apply. */
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/process.h"
#include "base/text.h"
#include "box/daemon.h"
#include "box/git_dir.h"
#include "cli/box_verbs.h"
#include "git/display.h"
#include "review/patch.h"
#include "review/review.h"

/*
 * Gives the paths that follow the box's name, sorted and relative to the task dir. As in git, they
 * start at the current folder, or at the task dir if the command runs outside it.
 */
static int read_paths(const struct box *box, const struct options *options, struct strings *paths,
		      struct error *err)
{
	struct pool *const pool = box->pool;
	const char *const top = box->policy.task_dir;
	const char *start;
	if (path_absolute(pool, ".", &start, err) < 0 || !path_within(start, top))
		start = top;
	for (size_t i = 1; i < options->operands.count; i++) {
		const char *const word = options->operands.items[i];
		if (!word[0])
			return error_set(err, 0, "a path is empty; write . for the current folder");
		const char *const path = path_normalize(pool, path_join(pool, start, word));
		if (!path_within(path, top))
			return error_set(err, 0, "%.300s is outside the box's task dir, %s", word,
					 top);
		VECTOR_PUSH(pool, paths,
			    text_equal(path, top) ? "." : path + strlen(top) + (top[1] != '\0'));
	}
	VECTOR_SORT(paths, text_compare);
	return 0;
}

/*
 * The pager has all of the user's rights, as under git. It starts in /, since in the task dir
 * "./pager" could be a jail's program. LESS and LV are set as git sets them.
 */
static _Noreturn void become_pager(const struct git_display *display, int fd)
{
	if (dup2(fd, STDIN_FILENO) == STDIN_FILENO && chdir("/") == 0 &&
	    setenv("PATH", display->search_path, true) == 0 && setenv("LESS", "FRX", false) == 0 &&
	    setenv("LV", "-c", false) == 0 && process_reset_signals() == 0)
		execl("/bin/sh", "sh", "-c", display->pager, NULL);
	_exit(EXIT_NOT_EXECUTABLE);
}

/* Returns false if the pager failed before it read anything. */
static bool page(const struct git_display *display, int fd)
{
	/* Ctrl-C is for the pager. The shell must not get the terminal back before it ends. */
	signal(SIGINT, SIG_IGN);
	signal(SIGQUIT, SIG_IGN);
	const pid_t pid = process_fork_bound();
	if (pid == 0)
		become_pager(display, fd);
	const int status = pid < 0 ? -1 : process_reap(pid);
	signal(SIGINT, SIG_DFL);
	signal(SIGQUIT, SIG_DFL);
	return status == 0 || lseek(fd, 0, SEEK_CUR) > 0;
}

static int print(const struct git_display *display, int fd, struct error *err)
{
	if (lseek(fd, 0, SEEK_END) == 0 ||
	    (display->pager && lseek(fd, 0, SEEK_SET) == 0 && page(display, fd)))
		return 0;
	char block[16384];
	ssize_t size;
	for (off_t at = 0; (size = pread(fd, block, sizeof(block), at)) != 0; at += size)
		if (size < 0 || file_write_all(STDOUT_FILENO, block, (size_t)size) < 0)
			return error_set(err, errno, "cannot print the patch");
	return 0;
}

int box_diff(struct box *box, const struct options *options, struct error *err)
{
	AUTO_CLOSE int fd = memfd_create("patch", MFD_CLOEXEC);
	struct patch_request request = { .is_stat = options->stat,
					 .is_for_terminal = isatty(STDOUT_FILENO),
					 .out_fd = fd };
	if (fd < 0)
		return error_set(err, errno, "cannot make room for the patch");
	if (read_paths(box, options, &request.paths, err) < 0)
		return -1;
	if (box->policy.fs.task.value == TASK_WRITE)
		fprintf(stderr,
			"sbxrun: box %s writes to its task dir at once, so it holds no changes; "
			"git diff there shows them\n",
			box->name);
	if (request.is_for_terminal)
		request.display = git_display_find(box->pool, &box->policy);
	const int result = review_diff(&box->policy, &request, err);
	/* Calls into the box need not wait while the user reads. */
	box_unlock(box);
	return print(&request.display, fd, err) < 0 ? -1 : result;
}

static int note_written(void *box, struct error *err)
{
	return git_dir_note_written(box, err);
}

int box_apply(struct box *box, const struct options *options, uint64_t *count, struct error *err)
{
	struct apply_request request = { .overwrites = options->force,
					 .before_writing = note_written,
					 .context = box };
	const char *const how = options->force ? "forced" : NULL;
	/* The box is stopped last. One that is refused, or that has no layer, goes on running. */
	if (read_paths(box, options, &request.paths, err) < 0 ||
	    (box_is_running(box) && review_check(&box->policy, &request, err) < 0) ||
	    audit_write(&box->audit, "apply", how, true, NULL, err) < 0 ||
	    (review_has_layer(&box->policy) && box_stop(box, err) < 0))
		return -1;
	return review_apply(&box->policy, &request, count, err);
}
