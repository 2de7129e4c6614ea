/* The supervisor's signals: they arrive on a descriptor, and none of them kills it. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <time.h>

#include "base/error.h"

struct signals {
	int fd;
	timer_t timer;
};

/* Makes a write that fails say so, instead of raising SIGPIPE or SIGXFSZ. */
void signals_ignore_write_errors(void);

int signals_open(struct signals *signals, struct error *err);

/* The next signal to act on, or 0. One that would just kill a process comes as SIGTERM. */
int signals_next(const struct signals *signals, bool *from_terminal);

/*
 * While on, blocking calls fail with EINTR after a few milliseconds. The caller's descriptors are
 * shared with other processes, so they cannot be made non-blocking instead.
 */
void signals_interrupt(const struct signals *signals, bool on);

/* Gives a signal its default effect on this process, or on its whole process group. */
void signals_raise(int number, bool whole_group);
