/* Detached mounts: made from a descriptor, restricted, then attached by descriptor. */
#pragma once

#include <stdint.h>
#include <sys/mount.h>

#include "base/error.h"
#include "plan/view.h"

#define TREE_WRITABLE (MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV)
#define TREE_READ_ONLY (TREE_WRITABLE | MOUNT_ATTR_RDONLY)
/* A read-only mount leaves a device usable, but stops its owner changing the node. */
#define TREE_DEVICE (MOUNT_ATTR_NOSUID | MOUNT_ATTR_RDONLY)

/* Copies the mounts at and below `name`, which may be empty. Returns -1 with errno on failure. */
int tree_copy(int dir_fd, const char *name, uint64_t attributes);

/* The source of an ENTRY_HOST or ENTRY_DEVICE, with the rights that the entry gives. */
int tree_of_host(const struct entry *entry, struct error *err);

/* A new file system. `options` holds keys and values ("" for a flag) in turn, then NULL. */
int tree_create(const char *type, const char *const *options, unsigned attributes,
		struct error *err);

/* The same. `kept_fd`, unless NULL, gets the context, by which it can be reconfigured. */
int tree_create_open(const char *type, const char *const *options, unsigned attributes,
		     int *kept_fd, struct error *err);

/* Returns 0, or -1 with errno. */
int tree_attach(int tree_fd, int dir_fd, const char *name);

/* The same at an absolute path below `root_fd`, following no symlink. */
int tree_attach_exact(int tree_fd, int root_fd, const char *target);
