/*
 * Notices a cell's attempts to change a protected path. The read-only mount is what stops them, and
 * it tells nobody. So the filter shows init each call that could be one, and init lets it go on.
 */
#pragma once

#include <linux/seccomp.h>

#include "jail/channel.h"
#include "jail/plan.h"

/* `base`, with those calls sent to the listener first. */
struct filter tripwire_filter(struct pool *pool, const struct filter *base);

/* Whether the call, made by the process at `process_fd` in /proc, is an attempt. Then fills
 * `denial`. */
bool tripwire_examine(const struct zones *zones, int process_fd, const struct seccomp_data *call,
		      struct denial_message *denial);
