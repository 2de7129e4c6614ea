/* fs.autorun: the files of a task dir that the host's editors, shells and agents run unasked. */
#pragma once

#include "policy/policy.h"

/* What is added to a name to keep those tools from finding the file. */
#define AUTORUN_ASIDE ".sbxrun-aside"

/*
 * Whether a new thing at `path`, which is relative to the task dir, would supply an entry: it has
 * that name, or it is a symlink where a folder on the way to one would be.
 */
bool autorun_is_armed(const struct policy *policy, const char *path, bool is_symlink);
