#include "cli/box_diff.h"

#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/process.h"
#include "cli/box_paths.h"
#include "git/display.h"
#include "review/patch.h"
#include "review/review.h"

static _Noreturn void become_pager(const struct git_display *display, int fd)
{
	/* LESS and LV are as git sets them. In the task dir, "./pager" could be a jail's program.
	 */
	if (dup2(fd, STDIN_FILENO) == STDIN_FILENO && chdir("/") == 0 &&
	    setenv("PATH", display->search_path, true) == 0 && setenv("LESS", "FRX", false) == 0 &&
	    setenv("LV", "-c", false) == 0 && process_reset_signals() == 0)
		execl("/bin/sh", "sh", "-c", display->pager, NULL);
	_exit(EXIT_NOT_EXECUTABLE);
}

/* Returns false if the pager failed before it read anything. */
static bool page(const struct git_display *display, int fd)
{
	/* These keys are the pager's, and the shell must not get the terminal back before it ends.
	 */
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
	if (box_paths_read(box, options, &request.paths, err) < 0)
		return -1;
	if (box->policy.fs.task.value == TASK_WRITE)
		fprintf(stderr,
			"sbxrun: box %s writes to its task dir at once, so it holds no changes; "
			"git diff there shows them\n",
			box->name);
	if (request.is_for_terminal)
		request.display = git_display_find(box->pool, &box->policy);
	const int result = review_diff(&box->policy, &request, err);
	/* A pager may take its time. */
	box_unlock(box);
	return print(&request.display, fd, err) < 0 ? -1 : result;
}
