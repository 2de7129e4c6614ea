/* A call of the job's that waits for the monitor, and its arguments. All fail with errno. */
#pragma once

#include <linux/seccomp.h>

#include "landlock/places.h"

struct asked {
	const struct places *places;
	const struct strings *writable; /* as in rules.h */
	int listener_fd, process_fd;
	const struct seccomp_notif *request;
	const __u64 *args;
};

/*
 * Whether this host lets a monitor read a job's memory, where a call's paths and addresses are.
 * Unlike the rest it fills `err`, with the cause and the fix.
 */
int asked_check_host(struct error *err);

int asked_read(const struct asked *asked, uint64_t address, void *buffer, size_t size);

/* Opens with O_PATH what the caller's descriptor is, or what its path names from there. */
int asked_open(const struct asked *asked, int dir_fd, const char *path, unsigned flags);

/* Where the kernel says that a descriptor's file is, into PATH_MAX bytes. */
int asked_locate(int fd, char *path);

/* Ends the call with a copy of `fd` as its result. */
int asked_give(const struct asked *asked, int fd, bool closes_on_exec);
