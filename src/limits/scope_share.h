/*
 * Asking systemd for a scope takes longer than all the rest of a start. So a caller that may start
 * a process in the scope by itself, as root and a desktop's programs may, leaves it for its next
 * runs.
 *
 * Two locks keep a run out of a scope that is about to go. The holder locks its own cgroup while
 * the scope is open. Each run has a shared lock on the scope, and the holder closes the scope only
 * while it has that one alone.
 */
#pragma once

#include "base/pool.h"

/* The holder's own cgroup in a scope. */
#define SCOPE_KEEPER "keeper"

/* The slice that the caller's scopes are made in. */
const char *scope_share_slice(void);

/*
 * The folder of that slice, if a process in the cgroup `own` may start one there; or NULL. From
 * elsewhere, as from an ssh login, only systemd can move a process into it.
 */
const char *scope_share_place(struct pool *pool, const char *own);

/* Returns a run's lock on the scope if that is open, or -1. */
int scope_share_enter(const char *scope);

/* Enters any open scope in `place`, and sets `scope` to its folder. Returns the lock, or -1. */
int scope_share_find(struct pool *pool, const char *place, const char **scope);

struct scope_locks {
	int scope_fd, keeper_fd;
};

/* In the holder: opens its scope to other runs. Returns 0, or -1 with errno. */
int scope_share_open(const char *scope, struct scope_locks *locks);

/* In the holder, with SIGTERM blocked: returns once the scope is closed, and no run is in it. */
void scope_share_keep(struct scope_locks *locks);
