/* The changes that a box holds for review. `policy` is the box's: anchored, with box_dir set. */
#pragma once

#include <stdio.h>

#include "base/error.h"
#include "policy/policy.h"

/* Before each start of the box: makes its layer if it needs one. Refuses during a cut-off apply. */
int review_prepare(struct pool *pool, const struct policy *policy, struct error *err);

/* After each call, and when the box stops, if the layer needs anything noted then. */
int review_checkpoint(struct pool *pool, const struct policy *policy, struct error *err);

/* How many paths are changed; 0 if the box has no layer. */
int review_count(struct pool *pool, const struct policy *policy, size_t *count, struct error *err);

/* Prints a patch that `git apply` takes. The box may be running. */
int review_diff(struct pool *pool, const struct policy *policy, FILE *out, struct error *err);

/* Writes the changes to the task dir and drops them from the layer. The box must be stopped. */
int review_apply(struct pool *pool, const struct policy *policy, size_t *count, struct error *err);

/* Finishes an apply that was cut off, if there was one. Every command on a box calls it first. */
int review_recover(struct pool *pool, const struct policy *policy, struct error *err);
