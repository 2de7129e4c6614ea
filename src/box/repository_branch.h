/*
 * All that `box commit` writes to the host's repository: one pack, and one branch with its reflog.
 * Git is not asked to, because it would obey the config and follow the symlinks that it finds
 * there.
 */
#pragma once

#include "box/repository_refs.h"

struct branch {
	struct pool *pool;
	int host_fd;	  /* the repository's common dir */
	const char *name; /* "sbx/NAME" */
	bool is_bare;
	struct refs refs; /* all of the repository's */
	const char *tip;  /* empty if the branch does not exist */
};

/* Fills `refs` and `tip`. Fails if the branch cannot be moved, such as while it is checked out. */
int branch_read(struct branch *branch, struct error *err);

/*
 * Copies in `pack` (as intake_add_pack() names it, below `intake_fd`; or NULL) and moves the
 * branch, unless it has changed since branch_read(). The new files belong to the repository's
 * owner.
 */
int branch_move(struct branch *branch, int intake_fd, const char *pack, const char *commit,
		struct error *err);
