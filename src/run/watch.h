/*
 * Notices when the host replaces a hidden or protected path. The jail's mount over it then falls
 * off or moves away with the old file, and the new one would be exposed.
 */
#pragma once

#include "plan/view.h"

enum {
	WATCH_INTERVAL_MS = 200
};

/* `mounts_changed`: the jail's mount table has, which nothing inside the jail can do. */
int watch_check(const struct view *view, bool mounts_changed, struct error *err);
