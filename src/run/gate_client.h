/* The supervisor's side of sbxrun-gate: starting it, and keeping its log, denials and budget. */
#pragma once

#include <poll.h>

#include "gate/wire.h"
#include "record/audit.h"

/* Whoever holds the jail: a lone run, or a box. */
struct gateway_owner {
	const struct audit *audit; /* or NULL */
	uint64_t denials, last_logged_us;
	uint64_t spent; /* nanodollars, with all that is reserved */
	void *context;
	/* The texts last only for the call. */
	void (*deny)(void *context, const struct denial *denial);
	/* Makes `spent` last, and returns whether it could. May be NULL. */
	bool (*save)(void *context);
};

struct gateway {
	const struct policy *policy;
	struct gateway_owner *owner;
	const struct strings
		*environment; /* what the gate needs; its keys are kept out of the log */
	bool serves_one;
	char destination[NET_DESTINATION_BYTES]; /* that one; empty for the first that is reached */
	pid_t pid;				 /* 0 without a gate */
	int fd;
	char loss[96]; /* why the gate is gone, or empty */
};

#define GATEWAY_NONE ((struct gateway){ .fd = -1 })

/* Adds the variables of this process that a gate needs. A key that is missing is an error. */
int gateway_find_environment(struct pool *pool, const struct policy *policy,
			     struct strings *variables, struct error *err);

/* Starts the gate, for a policy that needs one. */
int gateway_start(struct pool *pool, struct gateway *gateway, struct error *err);

/* Hands it the jail's network namespace, and waits until it listens there. */
int gateway_connect(struct gateway *gateway, int namespace_fd, struct error *err);

/* Call it when `fd` is readable. */
void gateway_pump(struct gateway *gateway);

/* Returns once the gate has told of all that the jail has done so far, or that it is gone. */
void gateway_flush(struct gateway *gateway);

void gateway_stop(struct gateway *gateway);
