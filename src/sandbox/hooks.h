/*
 * The places where code from outside this folder runs inside a jail, in init or its children.
 * There is no other. A run under `locked` uses none, and each may be NULL.
 */
#pragma once

#include <linux/seccomp.h>

#include "sandbox/call.h"
#include "sandbox/channel.h"
#include "sandbox/filter.h"

struct hooks {
	void *context;
	const struct filter *filter; /* filter_for_command() of the spec, if that was made before */

	/*
	 * Runs in init once the file system and the network are the jail's, while init still has
	 * its capabilities there. It may add descriptors to those that MESSAGE_READY carries.
	 */
	int (*prepare)(void *context, int root_fd, struct packet_fds *ready, struct error *err);

	/* Takes the place of the one call, behind all of init's walls. It forks the monitors. */
	int (*serve)(void *context, int channel_fd, struct error *err);

	/*
	 * Takes the place of the command, and returns its status. It runs no program itself, but
	 * makes an inner jail for each. For that, init keeps its capabilities in the jail's user
	 * namespace, and leaves Landlock to the inner jails. Their MESSAGE_DENIAL and
	 * MESSAGE_EXITED, and its own MESSAGE_FAILED, go to `monitor_fd`.
	 */
	int (*interpret)(void *context, const struct call *call, int monitor_fd);

	/*
	 * Runs in the monitor before it starts a command, and may change these copies. Returns the
	 * user namespace for the command, which ids_make_namespace() has made at some time.
	 */
	int (*open_user)(void *context, struct pool *pool, struct call *call,
			 struct syscall_lists *lists, struct error *err);

	/*
	 * Runs in the monitor for each system call that the spec watches, and must answer it
	 * (notify.h). The filter allows such a call. `process_fd` is its maker's folder in /proc.
	 * Returns true to have `denial` reported.
	 */
	bool (*answer)(void *context, int listener_fd, const struct seccomp_notif *request,
		       int process_fd, struct denial_message *denial);

	/* The same for a call that is denied for its arguments. True means that it is answered. */
	bool (*excuse)(int listener_fd, const struct seccomp_notif *request, int process_fd);

	/* Runs in the command's process, with its streams in place, before its other walls. */
	int (*confine)(void *context, const struct call *call, struct error *err);

	/* Runs in the monitor once the processes are gone, to finish what `answer` has begun. */
	void (*settle)(void);
};
