/*
 * The copies of /etc in the state folder. Each is a folder that never changes, and has a lease: a
 * file that is locked for as long as a jail shows that copy. Failures are -1 with errno.
 */
#pragma once

#include "plan/packaged.h"

/* Where the copies are; NULL without a home. */
const char *etc_store_dir(struct pool *pool);

/* The folder of a copy that a jail sees as /etc. */
const char *etc_store_files(struct pool *pool, const char *copy);

/* Returns the lease on the caller's own copy at this path. Follows no symlink. */
int etc_store_lease(struct pool *pool, const char *copy);

/* Makes the folder for the copies, and returns a descriptor that holds the lock on it. */
int etc_store_lock(struct pool *pool, const char *dir);

/* Under that lock, adds a copy. Of two nodes with one path the first stays. */
int etc_store_add(struct pool *pool, int dir_fd, const char *name, const struct etc_nodes *nodes);
