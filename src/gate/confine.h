/* The gate reads what a jail and the internet send, so it is confined before it reads any. */
#pragma once

#include "base/error.h"

/*
 * Leaves it with no root, no capability, no file to write, only the system's to read, and no way to
 * start a program or to touch another process.
 */
int confine_gate(struct error *err);

/* Leaves it with making sockets and passing them on. */
int confine_socket_helper(struct error *err);
