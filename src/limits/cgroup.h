/* One jail's cgroup (v2): making it, reading its counters, and removing it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "limits/thrash.h"

#define CGROUP_PREFIX "sbxrun-"

enum controller {
	CONTROLLER_MEMORY = 1 << 0,
	CONTROLLER_PIDS = 1 << 1,
	CONTROLLER_CPU = 1 << 2,
};

/* The limits that a cgroup can enforce. Each may be UNLIMITED. */
struct cgroup_limits {
	uint64_t memory_bytes, pids, millicpus;
};

struct cgroup {
	int parent_fd, dir_fd;
	int memory_events_fd, pids_events_fd; /* poll them for POLLPRI; -1 without the controller */
	unsigned controllers;
	bool may_swap; /* the host has swap that the kernel does not account for */
	char name[48];
};

#define CGROUP_NONE       \
	((struct cgroup){ \
		.parent_fd = -1, .dir_fd = -1, .memory_events_fd = -1, .pids_events_fd = -1 })

/* The controllers that a file such as cgroup.controllers lists. */
unsigned cgroup_read_controllers(int dir_fd, const char *name);

/* Lowers each of `max` to the limit that is set on the cgroup `dir_fd`, if that is lower. */
void cgroup_lower_to_own(int dir_fd, struct cgroup_limits *max);

/*
 * Makes a child of `parent_fd`, which it takes over, with the controllers that the parent enables.
 * It also removes the cgroups that dead supervisors have left there.
 */
int cgroup_create(struct cgroup *cgroup, int parent_fd, const struct cgroup_limits *max,
		  struct error *err);

struct cgroup_reading {
	uint64_t cpu_us, user_us;
	uint64_t times_full; /* when pages had to be evicted for its own limit */
	bool out_of_memory;  /* at this cgroup's own limit */
	bool killed_by_host; /* for lack of memory further up */
	bool out_of_pids;
};

int cgroup_read(const struct cgroup *cgroup, struct cgroup_reading *reading, struct error *err);

/* Fills in `paging` from memory.stat and from a reading that was just taken. */
int cgroup_read_paging(const struct cgroup *cgroup, const struct cgroup_reading *reading,
		       struct paging *paging, struct error *err);

/* The peak includes the page cache. It is 0 before Linux 5.19. */
uint64_t cgroup_memory_peak(const struct cgroup *cgroup);

void cgroup_kill(const struct cgroup *cgroup);

/* Removes the cgroup, once it is empty. If that fails, the next run removes it. */
void cgroup_remove(struct cgroup *cgroup);
