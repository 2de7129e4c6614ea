/* A call with this process's own stdio, terminal and signals, as a shell would run it. */
#pragma once

#include "run/run.h"

struct foreground_ending {
	int status; /* for sbxrun to exit with */
	/* The command died of Ctrl-C, and that reached this process as a key or as a signal. */
	bool is_interrupt, was_key;
};

/* Takes over this process's signals, runs the call, and tells its ending (request_deliver()). */
struct foreground_ending foreground_run(struct pool *pool, const struct request *request,
					struct run_jail jail);

/*
 * The last thing to do; returns the status. A shell abandons its script after Ctrl-C only if both
 * it and its child got SIGINT, so in that case this raises the signal instead.
 */
int foreground_leave(struct foreground_ending ending);
