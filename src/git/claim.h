/*
 * Tells which git dirs a running jail can write, such as one that it has made or one deep in its
 * task dir. Until that jail ends, their settings must not choose a filter for another jail.
 *
 * A jail's supervisor holds a read lock on each folder that the jail can write. The lock covers all
 * byte offsets except the inode numbers of the git dirs that are protected from this jail. Nobody
 * can block the lock, since a folder cannot be opened for writing and so takes no write lock.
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
