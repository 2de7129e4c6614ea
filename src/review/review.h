/* The changes that a box holds for review. `policy` is the box's: anchored, with box_dir set. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "policy/policy.h"

/* Before each start of the box: makes its layer if it needs one, and notes the time. */
int review_prepare(const struct policy *policy, struct error *err);

/* While the box runs: notes what the host has at each path that has newly changed. */
int review_checkpoint(const struct policy *policy, struct error *err);

/* How many paths are changed; 0 if the box has no layer. */
int review_count(const struct policy *policy, uint64_t *count, struct error *err);

/*
 * Makes a patch that `git apply` takes, with no control code in it, and keeps it as what a person
 * has seen. The box may be running. `patch_fd` gets it, also with some errors, or -1.
 */
int review_diff(const struct policy *policy, int *patch_fd, struct error *err);

/* Says what stands in the way of review_apply(), if anything. */
int review_check(const struct policy *policy, bool overwrites, struct error *err);

/*
 * Writes the changes to the task dir and drops them from the layer: all, or none if one is refused.
 * They must be those of the last patch, if there was one. With `overwrites`, a host edit is no
 * obstacle. The box must be stopped.
 */
int review_apply(const struct policy *policy, bool overwrites, uint64_t *count, struct error *err);

/* Finishes an apply that was cut off, if there was one. Every command on a box calls it first. */
int review_recover(const struct policy *policy, struct error *err);
