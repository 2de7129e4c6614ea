/*
 * The way in: starts a jail from a spec. These functions run in the supervisor, outside the jail.
 * What happens inside begins in init.c.
 */
#pragma once

#include "sandbox/hooks.h"
#include "sandbox/spec.h"

struct sandbox {
	pid_t pid; /* init's; 0 before it starts and once it is reaped */
	int channel_fd;
};

#define SANDBOX_NONE ((struct sandbox){ .channel_fd = -1 })

/*
 * Starts init in new namespaces, and in the cgroup unless that is -1. Init then waits for
 * sandbox_release(). `call` is NULL if hooks->serve takes its place.
 */
int sandbox_create(struct sandbox *sandbox, const struct spec *spec, const struct hooks *hooks,
		   const struct call *call, int cgroup_fd, struct error *err);

/* Maps the jail's user and makes its network. Init then builds the walls and runs the call. */
int sandbox_release(const struct sandbox *sandbox, const struct spec *spec, struct error *err);

/* Kills everything in the jail and waits until it is gone. Returns init's wait status, or -1. */
int sandbox_destroy(struct sandbox *sandbox);

/* Lets go of a jail where at most init is left, if possible without waiting for the teardown. */
void sandbox_close(struct sandbox *sandbox);
