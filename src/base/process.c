#include "base/process.h"

#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"

pid_t process_borrow(int (*entry)(void *), void *argument, int flags)
{
	/* Not on this stack, where each page of so large a frame would be touched. */
	const size_t size = (size_t)256 * 1024;
	char *const stack = mmap(NULL, size, PROT_READ | PROT_WRITE,
				 MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
	if (stack == MAP_FAILED)
		return -1;
	const pid_t pid = clone(entry, stack + size,
				flags | CLONE_VM | CLONE_VFORK | CLONE_FILES | SIGCHLD, argument);
	const int code = errno;
	munmap(stack, size);
	errno = code;
	return pid;
}

pid_t process_fork_bound(void)
{
	/* With SIGCHLD ignored, the kernel would reap the child before it can be waited for. */
	signal(SIGCHLD, SIG_DFL);
	fflush(NULL);
	const pid_t parent = getpid(), pid = fork();
	if (pid == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0 || getppid() != parent))
		_exit(EXIT_REFUSED);
	return pid;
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
