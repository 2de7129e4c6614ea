/*
 * A delegated cgroup from systemd, for callers that have none.
 *
 * Only init and the scope holder (scope_holder.c) go into the scope. The supervisor stays in its
 * caller's unit, so stopping that unit still ends the jail. systemd removes an empty scope, so the
 * holder stays in it until the supervisor has read why the jail ended, or for longer if the scope
 * is shared between runs (scope_share.h).
 */
#pragma once

#include "base/error.h"
#include "base/pool.h"
#include "base/process.h"

#define SCOPE_NO_ANSWER SCOPE_PROGRAM " ended without an answer"
#define SCOPE_ENDS_AT_LOGOUT "a logout would stop the user's systemd, and the jail with it"
#define SCOPE_OTHER_PID_NAMESPACE "systemd is outside this pid namespace"

struct scope {
	pid_t holder_pid; /* 0 unless the scope is this run's alone */
	const char *dir;
	int lock_fd; /* -1 unless it is shared */
};

#define SCOPE_NONE ((struct scope){ .lock_fd = -1 })

/* Looks for a scope that an earlier run has shared. `own` is the caller's cgroup. */
bool scope_find(struct pool *pool, struct scope *scope, const char *own);

/*
 * Moves init and the holder to a leaf of a new scope, within a bounded time. After a failure
 * systemd may still move init later, so that init must not be used.
 */
int scope_start(struct pool *pool, struct scope *scope, const char *own, pid_t init_pid,
		struct error *err);

/* Leaves a shared scope. Of any other it kills the holder, and systemd then removes it. */
void scope_stop(struct scope *scope);
