/*
 * The watchdog's measure of memory: what a cgroup could not reclaim. Cached files do not count.
 *
 * The pages of a memfd or shared mapping stay for as long as any mapping is left, even after the
 * process that filled them has ended or closed the descriptor. They are then in nobody's resident
 * size, and show only in the host's total of shared memory. Other programs move that total too, so
 * it only says when to look, and how much there can be at most. The evidence comes from the jail:
 *
 * - A probe tries a few pages of each mapping, to see what share of them exists.
 * - A closed memfd can be larger than its mapping. It keeps the size that it had while open, plus
 *   what the jail wrote, and the host gained, between the two samples around its closing.
 */
#pragma once

#include "limits/watchdog.h"

struct memfd_size {
	ino_t inode;
	uint64_t bytes;
	bool is_closed;
};

/* What is remembered from one sample to the next. */
struct shared_history {
	struct pool pool;				     /* holds `memfds` */
	struct memfd_sizes VECTOR(struct memfd_size) memfds; /* by inode */
	uint64_t host_bytes;				     /* all of the host's shared memory */
	uint64_t visible_bytes;		/* the jail's part of it whose size is known */
	uint64_t written_bytes;		/* by the jail, to any descriptor */
	uint64_t risen_bytes;		/* the sum of the host's rises beyond the visible part */
	uint64_t risen_at_probe;	/* that sum at the last probe */
	uint64_t probed_bytes;		/* what the last probe found */
	uint64_t probes, touched_bytes; /* how many there were, and the pages they may have made */
};

/* Call it before the jail starts. */
void watchdog_begin_memory(struct shared_history *history);

/*
 * Updates the memory in `usage`, for the processes that were last sampled. The figure can be rough
 * while it is below `limit_bytes`, but it is exact where it exceeds that.
 */
int watchdog_sample_memory(const struct watchdog *watchdog, struct shared_history *history,
			   uint64_t limit_bytes, struct usage *usage, struct error *err);
