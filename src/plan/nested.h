/*
 * jail.nested: the job may make user namespaces, and in them other namespaces and mounts.
 *
 * The kernel locks the jail's mounts together in each such copy, so the job cannot take a mask off
 * or make a mount writable. But it can drop all of them at once, with pivot_root, while it keeps a
 * descriptor of a folder. And the kernel refuses to remove or rename a mount point only if it is
 * one in the caller's own namespace. So for a process in any other mount namespace the monitor
 * makes those calls itself, in the jail's.
 */
#pragma once

#include "policy/policy.h"
#include "sandbox/hooks.h"
#include "sandbox/spec.h"

/*
 * Most of these do nothing without a user namespace of the job's own. bubblewrap also needs
 * openat2, whose mode the filter cannot see. So the job can make a set-id file, but only an empty
 * one: the kernel clears those bits as soon as the file grows.
 */
#define NESTED_SYSCALLS                                                                       \
	"clone unshare chroot fsconfig fsmount fsopen fspick mount mount_setattr move_mount " \
	"open_tree openat2 pivot_root setdomainname sethostname setns umount2"

/* Opens the spec up, and adds what that costs to `weaker`. The policy has jail.nested. */
int nested_allow(struct pool *pool, const struct policy *policy, struct spec *spec,
		 struct strings *weaker, struct error *err);

/* For the `answer` hook. Returns false, having done nothing, if the kernel can judge the call. */
bool nested_answer(int listener_fd, const struct seccomp_notif *request, int process_fd);
