/* One jail's cgroup (v2): finding a place for it, making it, reading it, and removing it. */
#pragma once

#include "base/error.h"
#include "base/pool.h"
#include "limits/thrash.h"

#define CGROUP_ROOT "/sys/fs/cgroup"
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

/* Whether the host keeps its controllers on cgroup v2. */
bool cgroup_is_unified(void);
bool cgroup_has_systemd(void);

/* The folder of a process's cgroup (pid 0: the caller's), or NULL. */
const char *cgroup_of(struct pool *pool, pid_t pid);

/* The controllers that a file such as cgroup.controllers lists, and those that `max` needs. */
unsigned cgroup_read_controllers(int dir_fd, const char *name);
unsigned cgroup_controllers_for(const struct cgroup_limits *max);

int cgroup_write(int dir_fd, const char *name, uint64_t value, struct error *err);

/* The nearest cgroup at or above the caller's own that can hold a limited child, or NULL. */
const char *cgroup_find_parent(struct pool *pool, const char *own, unsigned wanted);

/*
 * Makes a child of `parent`, and removes those that dead supervisors have left there. A jail in it
 * would escape the limits of the caller's cgroup `own`, so on success `max` is lowered to them.
 */
int cgroup_create(struct pool *pool, struct cgroup *cgroup, const char *parent, const char *own,
		  struct cgroup_limits *max, struct error *err);

struct cgroup_reading {
	uint64_t cpu_us;
	bool out_of_pids, out_of_memory;
	bool killed_by_host; /* the memory ran out further up, not at this cgroup's own limit */
	struct thrash thrash;
};

/* Brings the last reading up to date. */
int cgroup_read(const struct cgroup *cgroup, struct cgroup_reading *reading, struct error *err);

/* The peak includes the page cache. It is 0 before Linux 5.19. */
uint64_t cgroup_memory_peak(const struct cgroup *cgroup);

void cgroup_kill(const struct cgroup *cgroup);

/* Removes the cgroup, once it is empty. If that fails, the next run removes it. */
void cgroup_remove(struct cgroup *cgroup);

/* Leaves it for the next run to remove. */
void cgroup_close(struct cgroup *cgroup);
