/*
 * Mounting by descriptors. A mount is first made detached (the kernel calls that a tree), then
 * restricted, and only then attached. So nobody can swap a path between a check and the mount, and
 * the mount is never seen with more rights than it should have.
 */
#pragma once

#include <stdint.h>
#include <sys/mount.h>

#include "base/error.h"
#include "sandbox/spec.h"

#define TREE_WRITABLE (MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV)
#define TREE_READ_ONLY (TREE_WRITABLE | MOUNT_ATTR_RDONLY)
/* A read-only mount leaves a device usable, but keeps its owner from changing the node. */
#define TREE_DEVICE (MOUNT_ATTR_NOSUID | MOUNT_ATTR_RDONLY)

/* Copies the mounts at and below `name`, which may be empty. Returns -1 with errno on failure. */
int tree_copy(int dir_fd, const char *name, uint64_t attributes);

/* The same for a source. If that brings a tree along, this returns it as it is. */
int tree_of_source(const struct host_path *source, uint64_t attributes, struct error *err);

/*
 * Makes a new file system. `options` holds keys and values in turn, then NULL. The value of a flag
 * is "", and a key whose value is NULL is left out. Unless `context_fd` is NULL, it gets the handle
 * by which the file system can be remounted.
 */
int tree_create(const char *type, const char *const *options, unsigned attributes, int *context_fd,
		struct error *err);

/* These three return 0, or -1 with errno. */
int tree_attach(int tree_fd, int dir_fd, const char *name);

/* Attaches it at an absolute path below `root_fd`, following no symlink. */
int tree_attach_exact(int tree_fd, int root_fd, const char *target);

/* Changes the top mount only, and not those below it. */
int tree_make_read_only(int tree_fd);
