/* Init's answer to each call that the seccomp filter sends it. */
#pragma once

#include <stdbool.h>

#include "plan/plan.h"
#include "sandbox/channel.h"

/*
 * Answers one waiting call. Returns true, and fills `denial`, if the answer was EPERM. Two kinds of
 * call are not denied: a chmod that gives a folder a set-id bit, which init does itself, and a
 * rename under an overlay (rename.h). In a subjail that has the write_monitor, an attempt on that
 * counts as denied.
 */
bool notify_answer(int listener_fd, const struct plan *plan, bool has_write_monitor,
		   struct denial_message *denial);

/* Lets the kernel make a waiting call. Only for one that is allowed whatever its paths are. */
void notify_continue(int listener_fd, uint64_t id);

/* Ends a waiting call with this errno, or with success for 0. */
void notify_finish(int listener_fd, uint64_t id, int code);

/* Reads a path from the memory of the process at `process_fd` in /proc, into PATH_MAX bytes. */
bool notify_read_path(int process_fd, uint64_t address, char *path);
