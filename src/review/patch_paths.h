/* The paths that a caller has named, relative to the task dir. Naming none stands for all. */
#pragma once

#include "review/changes.h"

/* The functions below take such a sorted copy. */
struct strings patch_paths_sort(struct pool *pool, const struct strings *paths);

/* Whether exactly this path is named. */
bool patch_paths_have(const struct strings *named, const char *path);

/* Whether it, or a folder above it, is. */
bool patch_paths_cover(const struct strings *named, const char *path);

/* The changes that are covered, and the new folders above them, which an apply of them makes. */
struct changes patch_paths_choose(struct pool *pool, const struct strings *named,
				  const struct changes *changes);
