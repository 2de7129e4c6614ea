/*
 * The network wall: a namespace that holds only a loopback device, so no packet has anywhere to go.
 * Making one is the slowest step of a start, so the supervisor does it while init mounts.
 */
#pragma once

#include "sandbox/channel.h"
#include "sandbox/spec.h"

/*
 * In the supervisor: makes the namespace, as part of the user namespace `user_fd` unless that is
 * -1. `fds` gets the descriptors from READY_NETWORK on, and is to be closed also after a failure.
 */
int network_create(const struct spec *spec, int user_fd, struct packet_fds *fds, struct error *err);

/* In init: waits for those descriptors, and enters. `sys_fd` is a writable /proc/sys. */
int network_join(int channel_fd, int sys_fd, int *ready_fds, struct error *err);
