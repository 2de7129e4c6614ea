/*
 * Finds the direct subfolders of a folder that may hold a repository. A new ".git" shows only in
 * its own subfolder, so each subfolder costs one look-up. The files beside them cost nothing, since
 * a large folder is listed again only when its subfolders have changed.
 */
#pragma once

#include "base/error.h"
#include "base/pool.h"

/* Returns 0 if the folder has a ".git" or a "HEAD", or else an errno. */
int subfolders_look_into(int dir_fd, const char *folder);

/* The names of those for which that does not give ENOENT. `dir` is resolved. */
int subfolders_find(struct pool *pool, const char *dir, struct strings *names, struct error *err);
