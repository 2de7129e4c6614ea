/* Where a jail's cgroup can go, and what the caller's own cgroup allows. */
#pragma once

#include <sys/types.h>

#include "base/pool.h"
#include "limits/cgroup.h"

#define PLACEMENT_ROOT "/sys/fs/cgroup"

/* Whether the host keeps its controllers on cgroup v2. */
bool placement_is_unified(void);
bool placement_has_systemd(void);

/* The folder of a process's cgroup (pid 0: the caller's), or NULL. */
const char *placement_of(struct pool *pool, pid_t pid);

/* Opens a delegated cgroup, and tries to enable the `wanted` controllers for its children. */
int placement_open(const char *dir, unsigned wanted, struct error *err);

/* The nearest cgroup at or above the caller's own that can hold a limited child, or NULL. */
const char *placement_find(struct pool *pool, const char *own, unsigned wanted);

/*
 * A jail below `parent` would escape the limits of the caller's cgroup `own`, and of each cgroup
 * between that and their common ancestor. This lowers `max` to those limits.
 */
void placement_clamp(struct pool *pool, const char *own, const char *parent,
		     struct cgroup_limits *max);
