/*
 * A process that resets its signal actions and loads the seccomp filter before its command is
 * known, and then waits. Those are the slowest steps of a call in a box. Like process_borrow's
 * child, it shares its parent's memory and descriptors, and only one of the two runs at a time.
 */
#pragma once

#include <stdatomic.h>

#include "plan/plan.h"

struct standby {
	pid_t pid, parent; /* pid is 0 if there is none */
	atomic_int state;
	const struct filter *filter;
	int listener_fd;
	mode_t umask;
	int (*entry)(void *);
	void *argument;
};

/* Makes none if the plan does not suit, or if anything fails. Signals must be blocked. */
void standby_start(struct standby *standby, const struct plan *plan);

/*
 * Has it run `entry`, under the filter and with the present umask, up to its execve or its end.
 * Returns its pid, and listener_fd is then the caller's; or 0 if there is none, or it was killed.
 */
pid_t standby_use(struct standby *standby, int (*entry)(void *), void *argument);

void standby_dismiss(struct standby *standby);
