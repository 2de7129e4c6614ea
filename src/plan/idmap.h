/* Id maps: of user namespaces, and of the mounts through which a root caller's jail owns its files.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"
#include "plan/view.h"

/* Without CAP_SETGID, the kernel takes a group map only after setgroups is denied. */
int idmap_write(pid_t pid, const char *users, const char *groups, bool deny_setgroups,
		struct error *err);

/* Whether the caller's own user namespace maps every group. */
bool idmap_has_all_groups(void);

struct swap_map {
	char text[192];
};

/* A map that swaps two ids and keeps all others. */
struct swap_map idmap_swap(unsigned a, unsigned b);

/*
 * Opens each granted entry as a detached mount, since init will not have root's right to reach it.
 * Where the entry asks for it, its owner and `uid` are swapped. With `must_map`, a task dir or
 * writable grant of root's that cannot be mapped is explained in `why_not`.
 */
int idmap_open_trees(struct view *view, uid_t uid, gid_t gid, bool must_map, struct error *why_not,
		     struct error *err);

void idmap_close_trees(struct view *view);
