/* Whether a path leads into the task dir. */
#pragma once

#include "base/error.h"
#include "base/pool.h"

/*
 * Resolves `path` through every symlink and through parts that do not exist yet. A relative one
 * starts at `task_dir` or, in a jail, at the current folder if that is below it. `task_dir` has no
 * symlink. Sets `inner` to the way from it, which is "." for the task dir itself. The result is
 * only a name: what it says can change at once.
 */
int guard_resolve(struct pool *pool, const char *task_dir, const char *path, const char **inner,
		  struct error *err);

/* In a jail: fails if `inner`, from guard_resolve(), is hidden or lies in a hidden folder. */
int guard_refuse_hidden(struct pool *pool, const char *task_dir, const char *inner,
			struct error *err);
