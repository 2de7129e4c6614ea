/* The jail's own /proc. It shows only the jail's processes, and what is about the host is masked.
 */
#pragma once

#include "sandbox/stage.h"

/* Returns a detached /proc for this pid namespace. The host's must still be in view. */
int procfs_create(struct error *err);

/* `is_owner` says that the jail has the host's uid 0. Nothing can be made on the stage afterwards.
 */
int procfs_attach(const struct stage *stage, int proc_fd, bool is_owner, struct error *err);
