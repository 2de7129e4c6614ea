#include "sandbox/standby.h"

#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/process.h"

enum state {
	STATE_GONE, /* set by the kernel, at its execve or its end */
	STATE_LOADING,
	STATE_WAITING,
	STATE_RUNNING,
};

enum {
	STACK_BYTES = 256 << 10
};

/* Lets the other process run, and returns when that one has changed the state again. */
static bool hand_over(struct standby *standby, enum state from, enum state to)
{
	if (!atomic_compare_exchange_strong(&standby->state, &(int){ (int)from }, (int)to))
		return false;
	syscall(SYS_futex, &standby->state, FUTEX_WAKE, 1);
	while (atomic_load(&standby->state) == (int)to)
		syscall(SYS_futex, &standby->state, FUTEX_WAIT, to, NULL);
	return true;
}

/* What was sent to it before this call began is not meant for its command. */
static void forget_signals(void)
{
	sigset_t all;
	sigfillset(&all);
	while (sigtimedwait(&all, NULL, &(struct timespec){ 0 }) > 0)
		;
}

static int stand_by(void *argument)
{
	struct standby *const standby = argument;
	struct error retried_later;
	if (prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0 || getppid() != standby->parent ||
	    process_reset_actions() < 0 ||
	    filter_load(standby->filter, &standby->listener_fd, &retried_later) < 0 ||
	    !hand_over(standby, STATE_LOADING, STATE_WAITING) ||
	    prctl(PR_SET_PDEATHSIG, 0, 0, 0, 0) < 0)
		return EXIT_REFUSED;
	forget_signals();
	umask(standby->umask);
	return standby->entry(standby->argument);
}

void standby_start(struct standby *standby, const struct plan *plan)
{
	static alignas(16) char stack[STACK_BYTES];
	*standby = (struct standby){ .parent = getpid(),
				     .state = STATE_LOADING,
				     .filter = &plan->filter,
				     .listener_fd = -1 };
	/* Until its execve nobody answers a denied call, so it must be sure to make none. */
	if (policy_is_flow(plan->policy) || plan->policy->syscalls.deny.count)
		return;
	const pid_t pid = clone(stand_by, stack + sizeof(stack),
				CLONE_VM | CLONE_FILES | CLONE_CHILD_CLEARTID | SIGCHLD, standby,
				NULL, NULL, &standby->state);
	standby->pid = pid < 0 ? 0 : pid;
	while (standby->pid && atomic_load(&standby->state) == STATE_LOADING)
		syscall(SYS_futex, &standby->state, FUTEX_WAIT, STATE_LOADING, NULL);
}

pid_t standby_use(struct standby *standby, int (*entry)(void *), void *argument)
{
	if (!standby->pid)
		return 0;
	standby->entry = entry;
	standby->argument = argument;
	umask(standby->umask = umask(0));
	/* It may have been stopped during its wait. */
	kill(standby->pid, SIGCONT);
	if (!hand_over(standby, STATE_WAITING, STATE_RUNNING))
		standby_dismiss(standby);
	return standby->pid;
}

void standby_dismiss(struct standby *standby)
{
	if (!standby->pid)
		return;
	kill(standby->pid, SIGKILL);
	process_reap(standby->pid);
	fd_close(&standby->listener_fd);
	standby->pid = 0;
}
