/*
 * A socket belongs to the network namespace that it was made in. A socket helper is a child of the
 * gate that has entered one, and does nothing but make sockets there. Landlock walls need none: the
 * channel to their monitor takes its place, and is not waited for or asked.
 */
#pragma once

#include "base/error.h"

enum helper_place {
	HELPER_IN_JAIL,
	HELPER_AT_NAMES, /* where the names' addresses are (net/annex.h) */
};

/* Returns the channel to a new helper, without waiting for it. */
int socket_helper_start(int namespace_fd, enum helper_place place, struct error *err);

/*
 * Must come once, before the first question. `watch_fd` gets a socket that sees each attempt to
 * connect to a name's address, or -1 if the kernel refuses one. It is NULL for HELPER_IN_JAIL.
 */
int socket_helper_wait(int channel_fd, int *watch_fd, struct error *err);

/* Returns a non-blocking TCP socket in the helper's namespace, or -1 with errno. */
int socket_helper_ask(int channel_fd, int family);
