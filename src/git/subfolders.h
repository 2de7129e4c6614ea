/*
 * Finds the direct subfolders of a folder that may hold a repository. Nothing tells of a new ".git"
 * but the subfolder itself, so each costs one look-up. The files beside them cost nothing: a large
 * folder is listed only when its subfolders have changed.
 */
#pragma once

#include "base/error.h"
#include "base/pool.h"

/* Returns 0 if the folder has a ".git" or a "HEAD", or else an errno. */
int subfolders_look_into(int dir_fd, const char *folder);

/* The names of those for which that does not give ENOENT. `dir` is resolved. */
int subfolders_find(struct pool *pool, const char *dir, struct strings *names, struct error *err);
