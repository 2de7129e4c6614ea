/* fs.toolchains = path: the folders on the caller's PATH, and what their programs need. */
#pragma once

#include "base/path.h"

struct toolchain_paths VECTOR(struct resolved);

/*
 * The host paths to grant read-only; some may repeat. `territory` is what jails can write, where no
 * symlink is followed. A path that cannot be looked up is left out.
 */
struct toolchain_paths toolchains_find(struct pool *pool, const char *task_dir,
				       const struct strings *territory);
