/* fs.autorun: the files of a task dir that the host's editors, shells and agents run unasked. */
#pragma once

#include "policy/policy.h"

/* What is added to a name to keep those tools from finding the file. */
#define AUTORUN_ASIDE ".sbxrun-aside"

/* A name with that suffix for the file `name`, which nothing in its folder has on the disk. */
const char *autorun_choose_name(struct pool *pool, int dir_fd, const char *name);
