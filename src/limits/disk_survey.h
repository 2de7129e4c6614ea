/* A walk through a folder, for the room taken by what has changed in it since some moment. */
#pragma once

#include <stdint.h>

#include "base/error.h"

enum {
	/* The least that a file or folder counts, since inodes can run out too. */
	DISK_INODE_BYTES = 4096
};

/* A survey can take seconds, so it calls this now and then to check the other limits. */
struct disk_pause {
	bool (*should_stop)(void *context); /* or NULL */
	void *context;
};

struct disk_survey {
	uint64_t since_ns;
	struct disk_pause pause;
	uint64_t names;	    /* seen so far */
	uint64_t new_bytes; /* in files that were made since */
	uint64_t old_bytes; /* in older files that have changed: they have grown by at most this */
	/* The part of both that took no write: preallocated space, folders and empty files. */
	uint64_t unwritten_bytes;
	bool has_gaps; /* a changed folder could not be read */
};

/*
 * Adds to the sums, or fails with ECANCELED if `pause` says to stop. It follows no symlink and
 * enters no other mount. `path` may also be a file.
 */
int disk_survey(struct disk_survey *survey, const char *path, struct error *err);
