/* All of a call's stdio, from the supervisor's side. */
#pragma once

#include "stdio/input.h"
#include "stdio/output.h"
#include "stdio/terminal.h"

struct streams {
	struct input input;
	struct output output;
	struct terminal terminal;
};

enum {
	STREAMS_POLL_COUNT = STREAM_COUNT + 2
};

void streams_init(struct streams *streams, struct pool *pool, const struct signals *signals,
		  uint64_t limit_bytes);

/* Fills in the call's stdio, for a command that runs as `owner`. */
int streams_open(struct streams *streams, uid_t owner, struct call *call, struct error *err);

/* Closes this side's copies of the command's output pipes, once init has its own. */
void streams_hand_over(struct call *call);

/* Takes over the master of the jail's pty. */
void streams_connect_terminal(struct streams *streams, int master_fd);

void streams_poll(const struct streams *streams, struct pollfd *fds);
void streams_pump(struct streams *streams, const struct pollfd *fds);

/* Once the jail has ended. What a slow reader has not taken stays in `output`. */
void streams_close(struct streams *streams);
