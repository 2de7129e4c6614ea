/*
 * Passes the caller's stdin pipe to the jail through another, taking from it only what the jail
 * reads.
 *
 * Given the pipe itself, the jail could reopen it through /proc and write to whoever reads it next.
 * So tee() copies a page without consuming it, and the page is consumed once the jail has read it.
 */
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <stddef.h>

#include "stdio/signals.h"

struct pipefeed {
	const struct signals *signals;
	int from_fd, to_fd; /* borrowed; from_fd is -1 once there is no more */
	size_t lent;	    /* copied to the jail, and still in the caller's pipe */
	bool is_full;
};

/* Makes `to_fd` hold one page, so that it is writable exactly when it is empty. */
int pipefeed_start(struct pipefeed *feed, const struct signals *signals, int from_fd, int to_fd);

struct pollfd pipefeed_poll(const struct pipefeed *feed);
void pipefeed_pump(struct pipefeed *feed);

/* Consumes what the jail has read of the last page; `unread` bytes of it stay for the caller. */
void pipefeed_settle(struct pipefeed *feed, size_t unread);
