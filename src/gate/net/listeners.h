/*
 * Where connections come in. A stub resolver gives each allowed name an address of its own on the
 * jail's loopback, and the gate listens there on that name's ports.
 */
#pragma once

#include "gate/gate.h"

/* `watch_fd` is the socket helper's raw socket, or -1. */
int listeners_open(struct gate *gate, int watch_fd, struct error *err);
