/*
 * A call into a box whose output is kept in memory, as an agent's tool makes it. It touches neither
 * the caller's stdio nor its signals, so one process can have many at once.
 */
#pragma once

#include "box/client.h"

struct tool_request {
	const char *box, *cgroup_dir;
	enum call_style style;
	const char *const *words;
	struct bytes input; /* no data for none */
	/* The box's own limits, and those of `most`, bind the call if they are lower than these. */
	uint64_t time_ms, output_bytes;
	const struct policy *most;
};

struct tool_call {
	struct box box;
	struct policy policy;
	struct request request;
	struct client client;
	struct run *run; /* drive it with run_poll() and run_step() */
	struct bytes input;
	int output_fd;
	struct VECTOR(char) output; /* stdout and stderr, in their order */
	struct result result;	    /* from tool_call_finish() on */
};

/* Returns whether it runs. Either way, call tool_call_finish() once it does not. */
bool tool_call_begin(struct pool *pool, struct tool_call *call, const struct tool_request *request);

/* Fills in the result, and writes it to the audit log. */
void tool_call_finish(struct tool_call *call);

void tool_call_close(struct tool_call *call);
