/* From a fork of init to the command's execve. */
#pragma once

#include "sandbox/channel.h"
#include "sandbox/monitor.h"

#define COMMAND_UNREPORTED \
	"denied system calls are not reported, because an outer sandbox has the seccomp listener"

struct command {
	pid_t pid;
	int listener_fd;    /* for seccomp notifications, or -1 */
	int interpreter_fd; /* to the interpreter, if that runs in place of a command; or -1 */
	struct started_message started;
};

/*
 * Starts the command with this process's descriptors 0 to 2, in a process group of its own, which
 * it makes the foreground of `terminal_fd` unless that is -1.
 */
int command_start(const struct plan *plan, const struct call *call, int terminal_fd,
		  struct command *command, struct error *err);

/* The arguments that make PLAN_SHELL run a call, whose first word is a script or a program. */
const char *const *command_shell_argv(struct pool *pool, const struct call *call, bool is_script);

/* Goes to the folder where the call starts, with chdir() or its like. */
int command_enter_start(const struct plan *plan, const struct call *call,
			int (*enter)(const char *path), struct error *err);
