/*
 * Finds the gitlinks in an index: the paths at which "git status" starts another git, which obeys
 * the repository that it finds there.
 *
 * Git is not asked. The host may have none, and a crafted index reads differently depending on
 * git's version and threads. This reader accepts only what has one reading.
 */
#pragma once

#include "base/error.h"
#include "base/pool.h"

enum {
	GITINDEX_SHA1_BYTES = 20,
	GITINDEX_SHA256_BYTES = 32,
	GITINDEX_MAX_NAME = 1 << 16,
};

/*
 * Lists the gitlinks of the index in `git_dir`. A sparse index has folders that stand for all that
 * is in them; those are listed too, with a slash at the end. Returns 1, also if there is no index,
 * or 0 if it is not a valid one. The parsing happens in a process that can make no system call.
 *
 * `hash_bytes` is 0 for an index that no jail can write: then it is guessed, and the answer cached.
 */
int gitindex_read(struct pool *pool, const char *git_dir, size_t hash_bytes, struct strings *paths,
		  struct error *err);

struct gitindex_answer {
	/* If not empty, the index is split: parse it again with the file "sharedindex.NAME". */
	char shared_name[2 * GITINDEX_SHA256_BYTES + 1];
	size_t size;
	char paths[16 << 20]; /* each is ended by a NUL */
};

/* The parser itself, which allocates nothing. `shared.data` may be NULL. */
bool gitindex_parse(struct bytes index, struct bytes shared, size_t hash_bytes,
		    struct gitindex_answer *answer);
