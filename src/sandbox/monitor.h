/*
 * The monitor: the parent of one call's command, inside the jail. It passes signals on, answers
 * denied system calls, holds the call to its time, and at the end kills what is left of it.
 */
#pragma once

#include "sandbox/notify.h"
#include "sandbox/spec.h"

/*
 * Runs the call and reports on it over the channel. All signals must be blocked. Once the command
 * has started, this process is under the monitor's filter for good. `notifier` serves the processes
 * that the call leaves.
 *
 * `spec` is NULL only for an sbxrun that runs in a jail itself. There it can add no walls, and the
 * command has those that the jail gave this process.
 */
int monitor_run(struct pool *pool, const struct spec *spec, const struct hooks *hooks,
		const struct call *call, int channel_fd, struct notifier *notifier,
		struct error *err);

/* A signalfd for SIGCHLD, which must be blocked. */
int monitor_watch_children(struct error *err);
