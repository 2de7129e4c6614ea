/*
 * A repository that a box has made stays writable when the box starts again, until the host changes
 * its settings or hooks. For that, the box's state folder keeps a mark of each: its folder, and the
 * state of its settings and hooks.
 */
#pragma once

#include "base/error.h"
#include "base/pool.h"

int gitmarks_load(struct pool *pool, const char *box_dir, struct strings *marks, struct error *err);

/* Whether the repository in `folder` has a mark, and is still as it was then. */
bool gitmarks_cover(struct pool *pool, const struct strings *marks, const char *folder);

/* Replaces the marks with those of the repositories in `folders`. */
int gitmarks_store(struct pool *pool, const char *box_dir, const struct strings *folders,
		   struct error *err);
