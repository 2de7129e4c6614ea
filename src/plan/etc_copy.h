/*
 * fs.etc = packaged: the jail's /etc is a copy of what packaged.h finds.
 *
 * The view knows nothing of it. Whatever else the spec has in /etc moves into the copy, or gets a
 * mount point there. A copy's name is a digest of all that, and of the state of dpkg's database.
 */
#pragma once

#include "plan/packaged.h"
#include "plan/view.h"

struct etc_copy {
	int lease_fd, tree_fd; /* or -1 */
};

/* Changes a spec that has all its mounts. If no copy can be kept, the spec stays as it is. */
int etc_copy_mount(const struct view *view, struct spec *spec, struct etc_copy *copy,
		   struct error *err);

/* What one view's copy holds, which is slow to find out. It starts with only its pool set. */
struct etc_known {
	struct pool *pool;
	struct etc_nodes nodes;
};

/* Like view_shows(), but it also knows the copy. */
bool etc_copy_shows(const struct view *view, struct etc_known *known, const char *path);
