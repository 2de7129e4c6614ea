/* A subjail's init: PID 1 of its namespaces. */
#pragma once

#include "flow/subjail.h"

/* Builds the subjail and runs its call. Returns the exit status. All signals are blocked. */
int subjail_init_main(const struct subjail *subjail, int channel_fd);
