/* A file that sbxrun writes after a run, at a path that a jail may have tampered with. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "base/pool.h"
#include "policy/policy.h"

struct report_file {
	const char *path; /* absolute */
	const char *root; /* the jail-writable folder that holds it, or NULL */
	bool is_own;	  /* sbxrun opened it by name, and may truncate it */
	int fd;		  /* or -1 if it is made only at the end */
};

/* Where a jail may have planted a symlink, a hard link or a FIFO for sbxrun to write to. */
struct report_threat {
	struct strings territory;    /* the folders that jails can write */
	const struct policy *policy; /* of the jail that is about to run, or NULL */
	bool is_partial;	     /* the policy was not read whole, so jails may write more */
};

/* Before the run, checks that the file can be written, and empties it. */
int report_file_prepare(struct pool *pool, struct report_file *file, const char *path,
			const struct report_threat *threat, struct error *err);

/* Once nothing in the jail can run, returns the descriptor to write to. The caller closes it. */
int report_file_open(struct pool *pool, struct report_file *file, struct error *err);

/* Whether the policy lets the jail write this resolved path, unless the view guards it. */
bool report_file_is_exposed(struct pool *pool, const struct policy *policy, const char *path);
