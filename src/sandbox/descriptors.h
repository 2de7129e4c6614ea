/* The command's stdin, stdout and stderr, from inside the jail. */
#pragma once

#include "base/error.h"
#include "sandbox/call.h"

/*
 * Puts the call's streams at this process's descriptors 0 to 2, and its extra one at 3. If the call
 * has a terminal, that is a new pty: the caller's own never enters the jail. Its master is sent
 * over the channel, and `terminal_fd` is set to its slave.
 */
int descriptors_install(const struct call *call, int channel_fd, int *terminal_fd,
			struct error *err);

/* Closes them again. Otherwise the other end of a pipe would never see the command close it. */
void descriptors_release(const struct call *call);
