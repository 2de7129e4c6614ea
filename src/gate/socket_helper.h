/*
 * A socket belongs to the network namespace that it was made in. The porter is a child of the gate
 * that has entered the jail's, and does nothing but make sockets there.
 */
#pragma once

#include "base/error.h"

/* 127.64.0.1: the addresses of allowed names count up from here, within one /16. */
#define FIRST_NAME_ADDRESS 0x7f400001U

/*
 * Returns the channel to it, which takes a socket type and answers with an errno and the socket.
 * `watch_fd` gets a raw socket that sees each attempt to connect to a name's address, or -1.
 */
int socket_helper_start(int namespace_fd, int *watch_fd, struct error *err);
