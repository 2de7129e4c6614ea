/* A call: one command in a jail, from its start until nothing of it runs any more. */
#pragma once

#include <sys/ioctl.h>
#include <termios.h>

#include "plan/plan.h"
#include "sandbox/standby.h"

enum call_style {
	CALL_PROGRAM,  /* the words, through bash; a lone one that names no program is a script */
	CALL_SCRIPT,   /* the first word is a script, the rest its arguments */
	CALL_NO_SHELL, /* the words, directly */
	CALL_SHELL,    /* an interactive bash */
};

/* In place of a descriptor. */
enum {
	CALL_TERMINAL = -1,
	CALL_NULL = -2
};

struct call {
	enum call_style style;
	const char *const *words; /* ends with NULL */
	int stdio[3];
	bool stdin_is_file; /* a read-only handle, which /dev/stdin must be able to reopen */
	struct termios modes;
	struct winsize size;
	uint64_t time_ms;
	/* In a box, other calls share the jail, and a call that ends well may leave processes. */
	bool is_in_box;
	const char *const *environment; /* or NULL for the plan's */
	const char *start_dir;		/* below the task dir, or NULL for its top */
	struct standby *standby;	/* or NULL */
	/* For the command of a subjail. */
	bool is_in_subjail, keeps_group, has_fd_3, has_write_monitor;
};

/*
 * In init, or in a call's monitor in a box: runs the call and reports on it over the channel. Sets
 * `listener_fd` to where the denied calls of the processes that are left arrive, or -1.
 */
int call_run(const struct plan *plan, const struct call *call, int channel_fd, int *listener_fd,
	     struct error *err);

/* A signalfd for SIGCHLD, which must be blocked. */
int call_watch_children(struct error *err);
