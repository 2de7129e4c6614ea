/* The jail's stdin, when it is not the terminal: the caller's data, and no other right. */
#pragma once

#include <sys/types.h>

#include "sandbox/monitor.h"
#include "stdio/pipefeed.h"
#include "stdio/relay.h"

struct input {
	int jail_fd; /* what the jail gets: owned, or CALL_NULL */
	enum {
		INPUT_NONE,
		INPUT_PIPE,
		INPUT_FILE,
		INPUT_FED
	} way;
	off_t start; /* of a file */
	int feed_fd;
	struct pipefeed pipe;
	struct relay feed;
};

#define INPUT_UNUSED ((struct input){ .jail_fd = CALL_NULL, .feed_fd = -1, .feed = RELAY_NONE })

/* A box outlives the call, so it never gets a handle on a file: `may_share` is false. */
int input_open(struct pool *pool, struct input *input, const struct signals *signals, uid_t owner,
	       bool may_share, struct error *err);

struct pollfd input_poll(const struct input *input);
void input_pump(struct input *input);

/* Leaves the caller's stdin where the jail stopped reading. */
void input_close(struct input *input);
