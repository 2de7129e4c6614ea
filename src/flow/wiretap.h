/* A cell's network from outside: its gate, or without one, noticing what it tries to reach. */
#pragma once

#include "flow/shell.h"
#include "jail/channel.h"

struct wiretap {
	int lease_fd; /* with a gate */
	int resolver_fd, counters_fd;
};

#define WIRETAP_NONE ((struct wiretap){ -1, -1, -1 })

/* Asks for a gate, which loads while the cell is built. `party` may be NULL. */
int wiretap_ask(const struct shell *shell, struct wiretap *tap, const char *party,
		struct error *err);

/* Takes over the descriptors of the cell's MESSAGE_READY. With a gate, it returns once that
 * listens. */
int wiretap_connect(struct wiretap *tap, struct packet_fds *fds, struct error *err);

/* When `resolver_fd` is readable: says that there is no such name, and reports it. */
void wiretap_answer(const struct shell *shell, const struct wiretap *tap);

/* Once the command has ended. Returns when all that it tried is on record. */
void wiretap_close(const struct shell *shell, struct wiretap *tap);
