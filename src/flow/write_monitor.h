/*
 * Notices a subjail's attempts to change a protected path. The read-only mount is what stops them,
 * and it tells nobody. So the filter shows the monitor each call that could be one, and that lets
 * it go on.
 */
#pragma once

#include <linux/seccomp.h>

#include "plan/zones.h"
#include "sandbox/channel.h"

/* The calls that the filter must watch for that. */
const struct syscall_rule *write_monitor_rules(struct pool *pool);

/* Fills in `denial` if the call, by the process at `process_fd` in /proc, is such an attempt. */
bool write_monitor_examine(const struct zones *zones, int process_fd,
			   const struct seccomp_data *call, struct denial_message *denial);
