/*
 * Making a file read-only in a jail that is already built: a box gets a new report with each call.
 * That is safe only while nothing runs in the jail, since a process that had the file open before
 * would keep its access.
 */
#pragma once

#include "plan/view.h"

struct late_guards {
	int namespace_fd;   /* the jail's mount namespace, or -1 */
	struct bytes table; /* the jail's mountinfo before the first guard; no data until then */
	struct VECTOR(struct stat) pinned;
};

/* The jail's descriptors, from MESSAGE_READY. */
struct late_jail {
	const struct view *view;
	int root_fd, mounts_fd;
};

/* Whether the jail could write the host's file at `path`, or that cannot be told. */
bool late_guard_is_needed(const struct late_jail *jail, const char *path);

/* It lasts until the jail ends, or the host removes the file. */
int late_guard_add(struct pool *pool, struct late_guards *guards, const struct late_jail *jail,
		   const char *path, struct error *err);

/* After a change of the jail's mounts: whether it concerned only these guards. */
bool late_guards_explain(const struct late_guards *guards, int mounts_fd);
