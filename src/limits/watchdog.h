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
	bool is_unexecuted_fork;
};

struct process_samples VECTOR(struct process_sample);

struct watchdog {
	int root_fd, segments_fd; /* borrowed */
	struct pool pool;	  /* holds `last` */
	struct process_samples last;
	uint64_t seen_ticks;
	long init_position; /* in the list of /proc, or 0 */
};

/* Updates the CPU time and the task count. */
int watchdog_sample_processes(struct watchdog *watchdog, struct usage *usage, struct error *err);

/* Updates the memory, for the processes last sampled. It is exact where it exceeds `limit_bytes`.
 */
int watchdog_sample_memory(const struct watchdog *watchdog, uint64_t limit_bytes,
			   struct usage *usage, struct error *err);

/* The sample of one process, or NULL. */
const struct process_sample *watchdog_find(const struct process_samples *samples, pid_t pid);

/* Whether an errno from a process's entry in /proc is a fault, and not the process's own doing. */
bool watchdog_is_fault(int code);

/* Forgets the processes, once they have ended. */
void watchdog_clear(struct watchdog *watchdog);
