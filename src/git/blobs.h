/*
 * Which of a repository's blobs a jail may have decoded, where some paths are hidden from it. The
 * jail can read every blob and present it under any name, changed or not. So the content decides:
 * it must be known to belong at a path that the jail may read.
 */
#pragma once

#include "git/run.h"
#include "policy/pattern.h"

struct blobs {
	/* The caller sets these. */
	struct pool *pool;
	const struct git_program *git;
	const char *git_dir, *work_tree; /* the host's own */
	bool is_sha256;
	const char *readable;	      /* the jail may read what is below this host path, */
	const struct strings *hidden; /* except below these */
	const struct patterns *hidden_patterns; /* and what these match */
	const char *journal;			/* a file that keeps what was admitted, or NULL */

	/* Sets of strings, for tsearch(). */
	void *current; /* ids at a readable path in the index, and admitted ones */
	void *past;    /* ids at a readable path in the history */
	void *secret;  /* ids at any other path */
	void *sizes;   /* of those where the path has a filter, in decimal */
	bool has_index, has_history;
	struct strings secret_ids, secret_paths; /* in pairs */
};

enum blob_kind {
	BLOB_READABLE,
	BLOB_SECRET,
	BLOB_UNKNOWN,
};

/* For a host path, or one from the top of the work tree. */
bool blobs_may_read(const struct blobs *blobs, const char *path);

/* Returns an enum blob_kind. Reads the index, and if that does not tell, the history; both once. */
int blobs_classify(struct blobs *blobs, struct bytes content, struct error *err);

/* After BLOB_UNKNOWN or BLOB_SECRET: whether a filter has stored a hidden file with that size. */
bool blobs_has_secret_of_size(const struct blobs *blobs, size_t size);

/* Notes content that a filter has made from the jail's own, which makes it readable. */
int blobs_admit(struct blobs *blobs, const char *path, struct bytes content, struct error *err);
