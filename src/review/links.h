/*
 * Keeping the host's hard links together. The overlay copies only the name that a job writes
 * through, and the file's other names would go on showing the old content. So, if all of them are
 * writable files of the task dir, they are made links to that copy in the layer. The box then sees
 * the write through each, and diff, commit and apply need to know nothing of it.
 */
#pragma once

#include "review/trees.h"

struct link_pair {
	const char *written, *other;
	ino_t written_inode;
	struct stat other_copy;
	struct timespec host_time; /* which a copy has until it is written */
};

struct link_pairs VECTOR(struct link_pair);

/*
 * The first step, while the box runs: has the overlay at `view_fd` copy the other names of the
 * `shared` paths to the layer. Adds to `pairs`, in `pool`.
 */
void links_prepare(const struct trees *trees, int view_fd, const struct strings *shared,
		   struct pool *pool, struct link_pairs *pairs);

/* The second, when no job can have those copies open. One that a job has changed stays apart. */
void links_join(const struct trees *trees, const struct link_pairs *pairs);
