/*
 * The changes as a patch on stdout. Git makes it, from two pairs of commits in a scratch
 * repository. A file with anything that a terminal could act on goes in as a binary patch, and what
 * a patch cannot hold is told in lines that start with "#", which `git apply` passes over.
 */
#pragma once

#include "review/changes.h"

int patch_print(const struct trees *trees, const struct changes *changes, struct error *err);
