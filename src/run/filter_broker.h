/*
 * The broker: a child of the supervisor that answers a jail's requests for git's filters (see
 * plan/git_filters.h), one at a time. It starts with the first request.
 */
#pragma once

#include "plan/plan.h"

struct filter_broker {
	const struct plan *plan;
	const char *cgroup_dir; /* or NULL */
	struct strings environment;
	int socket_fd; /* -1 if there is nothing to serve, and once the broker has it */
	pid_t pid;     /* 0 until then */
};

#define FILTER_BROKER_NONE ((struct filter_broker){ .socket_fd = -1 })

/*
 * Takes the socket from the plan, and copies the caller's environment. Call it after init has
 * started, so that init does not get that copy.
 */
void filter_broker_prepare(struct pool *pool, struct filter_broker *broker, struct plan *plan,
			   const char *cgroup_dir);

/* Call it when `socket_fd` is readable. If the broker cannot start, each request fails. */
void filter_broker_start(struct filter_broker *broker);

void filter_broker_stop(struct filter_broker *broker);
