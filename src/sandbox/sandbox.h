/* A jail, as its supervisor holds it. */
#pragma once

#include "plan/plan.h"
#include "sandbox/monitor.h"

struct jail {
	pid_t pid; /* init's; 0 before it starts and once it is reaped */
	int channel_fd;
};

#define JAIL_NONE ((struct jail){ .channel_fd = -1 })

/* Starts init, inside the cgroup unless that is -1. It waits for jail_release(). With no call it is
 * a box's. */
int jail_create(struct jail *jail, struct plan *plan, const struct call *call, int cgroup_fd,
		struct error *err);

/* Lets init build the jail and run the call. */
int jail_release(const struct jail *jail, const struct plan *plan, struct error *err);

/* Kills everything in the jail and waits until it is gone. Returns init's wait status, or -1. */
int jail_destroy(struct jail *jail);

/* Lets go of a jail where at most init is left, if it can without waiting for the teardown. */
void jail_close(struct jail *jail);
