/* The gate reads what a jail and the internet send, so it is confined before it reads any. */
#pragma once

#include "base/error.h"

/*
 * Afterwards the gate is not root and has no capability. It can write no file, read only the
 * system's, start no program and touch no other process.
 */
int confine_gate(struct error *err);

/* Afterwards the socket helper can only make IPv4 sockets and pass them on. */
int confine_socket_helper(struct error *err);
