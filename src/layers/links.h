/*
 * Keeps the host's hard links together. The overlay copies only the name that a job writes through,
 * so the file's other names would go on showing the old content. If all of them are writable files
 * of the task dir, they are made links to that copy in the layer. The jail then sees the write
 * through each name, and the code that reads the layer needs no special case.
 */
#pragma once

#include "layers/trees.h"

struct link_pair {
	const char *written, *other;
	ino_t written_inode;
	struct stat other_copy;
	struct timespec host_time; /* the host's mtime, which a copy keeps until it is written */
};

struct links {
	struct pool pool;
	struct VECTOR(struct link_pair) pairs;
};

/*
 * Step 1, while the jail runs: makes the overlay at `view_fd` copy up the other names of each of
 * the `linked` paths. Adds a pair for each copy.
 */
void links_prepare(const struct trees *trees, int view_fd, const struct strings *linked,
		   struct links *links);

/* Step 2, when no job can have those copies open: replaces each unchanged copy by a link. */
void links_join(const struct trees *trees, const struct links *links);
