/* The watchdog's measure of memory: what a cgroup could not reclaim. Cached files do not count. */
#pragma once

#include "limits/watchdog_shared.h"

/*
 * Updates the memory in `usage`, for the processes that were last sampled. The figure can be rough
 * while it is below `limit_bytes`, but it is exact where it exceeds that.
 */
int watchdog_sample_memory(const struct watchdog *watchdog, struct shared_history *history,
			   uint64_t limit_bytes, struct usage *usage, struct error *err);
