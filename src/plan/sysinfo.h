/*
 * Has sysinfo() tell the memory limit. libc asks it for the size of the machine, and so do Java and
 * other programs that size themselves by it, unless they find a real cgroup2 at /sys/fs/cgroup.
 *
 * A signal can interrupt any call that waits for the monitor. The other way to reach Java is
 * JAVA_TOOL_OPTIONS, but that adds a line to its every start, which breaks scripts that read it.
 */
#pragma once

#include "sandbox/hooks.h"

/* Sends the call to the monitor, and lets the monitor answer it. */
void sysinfo_watch(struct pool *pool, struct syscall_lists *lists);

/* For hooks.answer. Returns false, having done nothing, for any other call. */
bool sysinfo_answer(uint64_t memory_bytes, int listener_fd, const struct seccomp_notif *request,
		    int process_fd);
