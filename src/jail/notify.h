/* Init's answer to each call that the seccomp filter sends it. */
#pragma once

#include <stdbool.h>

#include "jail/channel.h"
#include "jail/plan.h"

/*
 * Answers one waiting call. Returns true, and fills `denial`, if the answer was EPERM. The only
 * call that is not denied is a chmod that gives a folder a set-id bit, which init does itself.
 * With `watched`, the plan of a cell that has the tripwire, an attempt on that counts as denied.
 */
bool notify_answer(int listener_fd, const struct plan *watched, struct denial_message *denial);

/* Reads a path from the memory of the process at `process_fd` in /proc, into PATH_MAX bytes. */
bool notify_read_path(int process_fd, uint64_t address, char *path);
