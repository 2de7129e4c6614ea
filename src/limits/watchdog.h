/*
 * Measures a jail through its /proc, where no cgroup does. It samples, so it catches accidents; a
 * job that hides memory in socket buffers, or ends between two samples, gets past it.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/pool.h"
#include "limits/usage.h"

struct process_sample {
	pid_t pid, parent;
	pid_t live_thread; /* whose entry in /proc shows the memory */
	uint64_t start_ticks, own_ticks, children_ticks;
	uint64_t threads, size_bytes, resident_pages;
	uint64_t own_faults, children_faults;
	bool is_unexecuted_fork, ignores_children;
};

struct process_samples VECTOR(struct process_sample);

/* Shared memory that the kernel tells no size of: see watchdog_shared.h. */
struct shared_size {
	ino_t inode;
	uint64_t bytes;
	bool is_closed;
};

struct shared_sizes VECTOR(struct shared_size);

struct shared_history {
	struct pool pool;	    /* holds `memfds` */
	struct shared_sizes memfds; /* by inode */
	/* At the last sample: all of the host's, the jail's visible part, and the jail's writes. */
	uint64_t host_bytes, visible_bytes, written_bytes;
	uint64_t risen_bytes; /* the sum of the host's rises that the visible part does not explain
			       */
	uint64_t risen_at_probe;	/* that sum at the last probe */
	uint64_t probed_bytes;		/* what the last probe found */
	uint64_t probes, touched_bytes; /* the pages that all of them may have made */
};

struct watchdog {
	int root_fd, segments_fd; /* borrowed */
	struct pool pool;	  /* holds `last` */
	struct process_samples last;
	uint64_t seen_ticks;
	long init_position; /* in the list of /proc, or 0 */
	struct shared_history shared;
};

/* Updates the CPU time and the task count. */
int watchdog_sample_processes(struct watchdog *watchdog, struct usage *usage, struct error *err);

/* Updates the memory, for the processes last sampled. It is exact where it exceeds `limit_bytes`.
 */
int watchdog_sample_memory(struct watchdog *watchdog, uint64_t limit_bytes, struct usage *usage,
			   struct error *err);

/* Sums over the processes last sampled, and the children that those have reaped. */
struct writes {
	uint64_t disk_bytes;	  /* dirtied in the cache of a file system that counts that */
	uint64_t passed_bytes;	  /* to write() and its kin, whatever the descriptor */
	uint64_t calls;		  /* of those */
	uint64_t activity;	  /* changes when any process works */
	uint64_t unseen_activity; /* the same for those that keep their writes to themselves */
	bool loses_children; /* one ignores SIGCHLD, so its children's counts vanish with them */
};

struct writes watchdog_sum_writes(const struct watchdog *watchdog);

/* The sample of one process, or NULL. */
const struct process_sample *watchdog_find(const struct process_samples *samples, pid_t pid);

/* Whether an errno from a process's entry in /proc is a fault, and not the process's own doing. */
bool watchdog_is_fault(int code);

/* Forgets the processes, once they have ended. */
void watchdog_clear(struct watchdog *watchdog);
