/*
 * Notices a subjail's attempts to change a protected path. The read-only mount is what stops them,
 * and it tells nobody. So the filter shows init each call that could be one, and init lets it go
 * on.
 */
#pragma once

#include <linux/seccomp.h>

#include "plan/plan.h"
#include "sandbox/channel.h"

/* `base`, with those calls sent to the listener first. */
struct filter write_monitor_filter(struct pool *pool, const struct filter *base);

/* Whether the call, made by the process at `process_fd` in /proc, is an attempt. Then fills
 * `denial`. */
bool write_monitor_examine(const struct zones *zones, int process_fd,
			   const struct seccomp_data *call, struct denial_message *denial);
