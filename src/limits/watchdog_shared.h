/*
 * The watchdog's estimate of the memory in memfds and shared mappings.
 *
 * Their pages stay for as long as any mapping is left, even after the process that filled them has
 * ended or closed the descriptor. They are then in nobody's resident size, and the kernel shows
 * them only in the host's total of shared memory. Other programs move that total too, so it only
 * says when to look, and how much there can be at most. The evidence comes from the jail:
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

struct shared_mapping {
	ino_t inode;
	pid_t pid;
	uint64_t address, offset, bytes;
	bool is_memfd;
};

struct shared_memory {
	uint64_t open_bytes;   /* in memfds that have a descriptor */
	uint64_t closed_bytes; /* known to be in memfds that have none */
	/* Of closed memfds and anonymous shared memory, by inode. No two show the same page. */
	struct shared_mappings VECTOR(struct shared_mapping) mappings;
	uint64_t mapped_bytes; /* their total length */
};

/* Call it before the jail starts. */
void shared_begin(struct shared_history *history);

/* `stored_bytes` is the jail's other shared memory: its scratch folders and System V segments. */
int shared_list(struct pool *pool, const struct watchdog *watchdog, struct shared_history *history,
		uint64_t stored_bytes, struct shared_memory *shared, struct error *err);

/*
 * Estimates what the closed memfds and the mappings hold. It probes them only if they could take
 * the jail from `other_bytes` past `limit_bytes`.
 */
uint64_t shared_estimate(const struct watchdog *watchdog, struct shared_history *history,
			 const struct shared_memory *shared, uint64_t other_bytes,
			 uint64_t limit_bytes);
