/* Init: PID 1 of the jail. It builds the jail around itself, then runs the call or a box's calls.
 */
#pragma once

#include "plan/plan.h"
#include "sandbox/monitor.h"

/* Called in a fresh child with every signal blocked. Returns its exit status. */
int init_main(struct plan *plan, const struct call *call, int channel_fd);
