/*
 * Lifting a folder into an overlay's upper layer, where the kernel can rename it. All of it is done
 * through the overlay, with the job's rights. Names, contents, modes, times and attributes stay as
 * they are, also after a failure. Each function returns -1 with errno for one.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The call that waits for the work, which stops soon after that call has gone. */
struct lift_caller {
	int listener_fd;
	uint64_t id;
};

/* Sets errno to ECANCELED if it is not. */
bool lift_is_awaited(const struct lift_caller *caller);

/* Returns 1 if the overlay refuses to rename this folder because a lower layer has part of it. */
int lift_is_needed(int parent_fd, const char *name);

/* The first step: has the overlay copy up each file. It also finds most of what could fail later.
 */
int lift_copy_files(const struct lift_caller *caller, int parent_fd, const char *name);

/*
 * The second: replaces each folder, the deepest first, by a new one with the same entries. While
 * those of one folder move, some are in a sibling named .sbxrun-rename-*.
 */
int lift_remake_folders(const struct lift_caller *caller, int parent_fd, const char *name);
