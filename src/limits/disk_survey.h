/* A walk through a folder, for the room taken by what has changed in it since some moment. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

enum {
	/* The least that a file or folder counts, since inodes can run out too. */
	DISK_INODE_BYTES = 4096
};

struct disk_changes {
	uint64_t new_bytes; /* in files that were made since */
	uint64_t old_bytes; /* in older files that have changed: they have grown by at most this */
	/* The part of both that took no write: preallocated space, folders and empty files. */
	uint64_t unwritten_bytes;
	bool has_gaps; /* a changed folder could not be read */
};

/* A survey can take seconds, so it calls this now and then to check the other limits. */
struct disk_pause {
	bool (*should_stop)(void *context); /* or NULL */
	void *context;
};

/*
 * Adds to `changes`, or fails with ECANCELED if `pause` says to stop. It follows no symlink and
 * enters no other mount. `path` may also be a file.
 */
int disk_survey(const char *path, uint64_t since_ns, struct disk_changes *changes,
		struct disk_pause pause, struct error *err);
