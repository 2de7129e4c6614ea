/* What git_disarm() needs to know from the start of a jail. */
#pragma once

#include "base/error.h"
#include "base/pool.h"

/* All paths are the host's, and resolved. */
struct git_facts {
	const char *task_dir;	  /* NULL if the jail can write none of it */
	const char *box_dir;	  /* the state folder of the box, or NULL */
	struct strings enclosing; /* the work trees above the task dir */
	/* The innermost of these that holds a path says whether the jail could write it. */
	struct strings writable, read_only;
	/*
	 * What the host's settings would make git run. An absolute path was missing at the start.
	 * A relative one counts in the work tree of each repository that the jail makes.
	 */
	struct strings programs;
};

bool gitfacts_is_writable(const struct git_facts *facts, const char *path);

/*
 * A repository that a box has made stays writable when the box starts again, until the host
 * changes its settings or hooks. The box's state folder has a mark for each.
 */
const char *gitfacts_mark(struct pool *pool, const char *folder);
bool gitfacts_is_marked(struct pool *pool, const struct strings *marks, const char *folder);
int gitfacts_load_marks(struct pool *pool, const char *box_dir, struct strings *marks,
			struct error *err);
int gitfacts_store_marks(struct pool *pool, const char *box_dir, const struct strings *marks,
			 struct error *err);

/*
 * Whether a box can write a repository that it has not made, and that a new start would protect.
 * While nothing runs in the box, that is one which the host has made.
 */
bool gitfacts_are_stale(struct pool *pool, const struct git_facts *facts);
