/*
 * The network namespace, with only a loopback device. The kernel takes about as long to make one as
 * to do all the mounts, so a thread makes it meanwhile.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>

#include "base/error.h"
#include "base/trace.h"
#include "policy/policy.h"

struct network {
	struct trace *trace;
	pthread_t thread;
	bool has_thread;
	int namespace_fd;
	int result;
	struct error error;
};

/*
 * The work is left to network_join() if the policy has no room for a thread, or none can start, or
 * one would only add to the cost: on a single core, or an overloaded machine.
 */
void network_start(struct network *network, const struct policy *policy);

/* Puts the calling thread in the namespace. `sys_fd` is a writable /proc/sys. */
int network_join(struct network *network, int sys_fd, struct error *err);
