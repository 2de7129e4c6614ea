/*
 * Memfds and shared mappings.
 *
 * Their pages stay when the process that filled them ends, or closes the descriptor, for as long as
 * any mapping is left. They are then in nobody's resident size, and the kernel shows them only in
 * the host's total of shared memory. Other programs move that total too, so it only says when to
 * look, and how much there can be. The evidence comes from the jail:
 *
 * - A probe tries a few pages of each mapping, to see what share of them exists.
 * - A closed memfd can be larger than its mapping. It keeps the size that it had while open, plus
 *   what the jail wrote, and the host gained, between the two samples around its closing.
 */
#pragma once

#include "limits/watchdog.h"

struct shared_mapping {
	ino_t inode;
	pid_t pid;
	uint64_t address, offset, bytes;
	bool is_memfd;
};

struct shared_memory {
	uint64_t open_bytes;   /* in memfds that have a descriptor */
	uint64_t closed_bytes; /* known to be in those that have none */
	/* Of those and of anonymous shared memory. No two show the same page. */
	struct VECTOR(struct shared_mapping) mappings;
	uint64_t mapped_bytes; /* their total length */
};

/* Before the jail starts. */
void shared_begin(struct shared_history *history);

/* `stored_bytes` is the jail's other shared memory: its scratch folders and segments. */
int shared_list(struct pool *pool, struct watchdog *watchdog, uint64_t stored_bytes,
		struct shared_memory *shared, struct error *err);

/* What the closed memfds and the mappings hold, as far as it matters beside `other_bytes`. */
uint64_t shared_estimate(struct watchdog *watchdog, const struct shared_memory *shared,
			 uint64_t other_bytes, uint64_t limit_bytes);
