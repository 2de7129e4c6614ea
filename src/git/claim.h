/*
 * A running jail may be able to write the settings of a repository: one that it has made, or one
 * deep in its task dir. Until it has ended, they must not choose a filter for another jail.
 *
 * So it holds a read lock on each folder that it can write, on every byte but those that the inodes
 * of its protected git dirs number. Nobody can take a write lock on a folder, so none can block it.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/pool.h"

struct claim_inodes VECTOR(ino_t);

/* Returns a descriptor that holds the lock, or -1 with errno. */
int claim_folder(const char *folder, struct claim_inodes *protected);

/* Whether a running jail can write this git dir, which is resolved. */
bool claim_covers(const char *git_dir);
