/*
 * The changes as a patch. Git makes it, from two pairs of commits in a scratch
 * repository. A file with anything that a terminal could act on goes in as a binary patch, and what
 * a patch cannot hold is told in lines that start with "#", which `git apply` passes over.
 */
#pragma once

#include "review/changes.h"

/* In the layer: the patch that was last shown. */
#define PATCH_SHOWN "shown"

/* Writes that file. Returns how many files were too large for it. */
int patch_show(const struct trees *trees, const struct changes *changes, struct error *err);

/* Fails if a patch was shown and these changes give another. */
int patch_confirm(const struct trees *trees, const struct changes *changes, struct error *err);

enum {
	PATCH_FILE_MIB_MAX = 256
};
