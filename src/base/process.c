#include "base/process.h"

#include <errno.h>
#include <sched.h>
#include <stdalign.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

pid_t process_borrow(int (*entry)(void *), void *argument, int flags)
{
	/* This frame is idle for as long as the child uses it. */
	alignas(16) char stack[96 * 1024];
	return clone(entry, stack + sizeof(stack),
		     flags | CLONE_VM | CLONE_VFORK | CLONE_FILES | SIGCHLD, argument);
}

int process_reap(pid_t pid)
{
	int status;
	return TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0 ? -1 : status;
}

static int compare_fds(const void *a, const void *b)
{
	return *(const int *)a - *(const int *)b;
}

int process_close_others(int *keep, size_t count)
{
	int first = 0;
	qsort(keep, count, sizeof(*keep), compare_fds);
	for (size_t i = 0; i < count; i++) {
		if (keep[i] > first && syscall(SYS_close_range, first, keep[i] - 1, 0) < 0)
			return -1;
		if (keep[i] >= first)
			first = keep[i] + 1;
	}
	return (int)syscall(SYS_close_range, first, ~0U, 0);
}

int process_shell_status(int wait_status)
{
	return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}
