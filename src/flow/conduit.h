/*
 * The pipes of a jail without files. Given the stream itself, it could reopen that through /proc
 * and read what others have written, or a file that its view lacks.
 */
#pragma once

#include <poll.h>

#include "flow/shell.h"

/* For descriptors 0 to 3. */
enum {
	CONDUIT_COUNT = 4
};

struct conduit {
	int stream_fd; /* borrowed: the shell's */
	int pipe_fd;   /* this side of the jail's pipe, or -1 */
	bool is_input;
	size_t start, end; /* of an input: what is read and not yet passed on */
	char held[16384];
};

/* Returns the jail's end. */
int conduit_open(const struct shell *shell, struct conduit *conduit, int stream_fd, bool is_input);

struct pollfd conduit_poll(const struct conduit *conduit);

/* Returns whether anything came. At the end of an input, the caller closes the pipe. */
bool conduit_pump(const struct shell *shell, struct conduit *conduit);
