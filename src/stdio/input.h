/* The jail's stdin, when that is not the terminal. The jail gets the data, and no other right. */
#pragma once

#include "sandbox/call.h"
#include "stdio/relay.h"

/* How the data reaches the jail. */
enum input_kind {
	INPUT_NONE,
	INPUT_FILE,  /* through a new, read-only descriptor of the caller's file */
	INPUT_PIPE,  /* through a pipe that takes from the caller's only what the jail reads */
	INPUT_RELAY, /* through a pipe, to which anything else is copied */
};

struct input {
	enum input_kind kind;
	int jail_fd;	     /* what the jail gets: owned, or CALL_NULL */
	struct relay feed;   /* to the jail's pipe, whose write end it owns */
	off_t start;	     /* where a file stood when the call began */
	size_t peeked_bytes; /* copied to the jail's pipe, and still in the caller's */
};

/* `may_share` allows INPUT_FILE. A box outlives the call, so it must not get such a descriptor. */
int input_open(struct input *input, uid_t owner, bool may_share, struct error *err);

/* Call it when relay_poll() of `feed` is ready. */
void input_pump(struct input *input);

/* Leaves the caller's stdin where the jail stopped reading. */
void input_close(struct input *input);
