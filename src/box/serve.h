/* A box's init: it forks a monitor for each call, which runs that call as a lone run's init would.
 */
#pragma once

#include "sandbox/monitor.h"

/* Returns once the supervisor has had the box's processes stopped. */
int serve_calls(const struct plan *plan, int channel_fd, int overlay_fd, struct error *err);

/* The caller's side: hands a call, and the variables that it brings along, to its monitor. */
int serve_send_call(int channel_fd, const struct call *call, const struct strings *variables,
		    struct error *err);

/* The monitor's whole life. Returns its exit status. A spare is made before its call. */
int serve_monitor(const struct plan *plan, int channel_fd, bool is_spare);
