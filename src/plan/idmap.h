/* Idmapped mounts, through which a root caller's jail owns the files that it is granted. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"
#include "plan/view.h"

/* Whether the caller's own user namespace maps every group. */
bool idmap_has_all_groups(void);

/*
 * Opens each granted entry as a detached mount, since init will not have root's right to reach it.
 * Where the entry asks for it, its owner and `uid` are swapped. With `must_map`, a task dir or
 * writable grant of root's that cannot be mapped is explained in `why_not`.
 */
int idmap_open_trees(struct view *view, uid_t uid, gid_t gid, bool must_map, struct error *why_not,
		     struct error *err);

void idmap_close_trees(struct view *view);
