/*
 * The first wall around the files: a new root that holds only what the spec mounts. No mount there
 * honours set-id bits, and only the devices' mounts honour device nodes. Each mount that can be
 * written also gets its Landlock rule here. Init calls these functions in this order.
 */
#pragma once

#include "sandbox/landlock.h"
#include "sandbox/stage.h"

struct fd_list VECTOR(int);

/* The descriptors that the spec's mounts bring along. Mounting closes them. */
struct fd_list mounts_list_fds(struct pool *pool, const struct spec *spec);

int mounts_create_root(struct stage *stage, const struct spec *spec,
		       const struct landlock *landlock, struct error *err);

int mounts_add_all(struct stage *stage, const struct spec *spec, const struct landlock *landlock,
		   struct error *err);

/* Lets the jail use POSIX message queues. It covers STAGE_HIDDEN_DIR, so it follows the masks. */
int mounts_allow_queues(const struct stage *stage, const struct landlock *landlock,
			struct error *err);

/* A /dev/pts of the jail's own, in which none of the host's terminals can be opened. */
int mounts_add_terminals(const struct stage *stage, struct error *err);

/* Makes the new root this process's own, and drops the host's mounts. */
int mounts_enter_root(const struct stage *stage, const struct spec *spec, struct error *err);
