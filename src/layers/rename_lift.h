/*
 * Lifting a folder into an overlay's upper layer, where the kernel can rename it. All of it is done
 * through the overlay, with the job's rights. Names, contents, modes, times and attributes stay as
 * they are, also after a failure. A function that fails returns -1 with errno.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The job's rename call, as a seccomp notification. The work stops soon after it is cancelled. */
struct lift_caller {
	int listener_fd;
	uint64_t id;
};

/* Whether the call is still waiting. If not, errno is ECANCELED. */
bool lift_is_awaited(const struct lift_caller *caller);

/* Returns 1 if the overlay refuses to rename this folder because a lower layer has part of it. */
int lift_is_needed(int parent_fd, const char *name);

/* Step 1: makes the overlay copy each file up. Most failures come here, before anything moves. */
int lift_copy_files(const struct lift_caller *caller, int parent_fd, const char *name);

/*
 * Step 2: replaces each folder, deepest first, by a new one with the same entries. While the
 * entries of a folder are moving, some of them are in a sibling named .sbxrun-rename-*.
 */
int lift_remake_folders(const struct lift_caller *caller, int parent_fd, const char *name);
