/* The jail's own /proc, with the parts that are about the whole host masked. */
#pragma once

#include "sandbox/mounts.h"

/* A detached /proc for this pid namespace. The host's must still be in view. */
int procfs_create(struct error *err);

/* Nothing can be made on the stage after this. */
int procfs_attach(struct mounts *mounts, int proc_fd, struct error *err);
