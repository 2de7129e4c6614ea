/* The changes that a box holds for review. `policy` is the box's: anchored, with box_dir set. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "policy/policy.h"

/* Before each start of the box: makes its layer if it needs one, and notes the time. */
int review_prepare(const struct policy *policy, struct error *err);

/* How many paths are changed; 0 if the box has no layer. */
int review_count(const struct policy *policy, uint64_t *count, struct error *err);

struct patch_request;

/* Runs patch_show() on the held changes. The box may be running. */
int review_diff(const struct policy *policy, const struct patch_request *request,
		struct error *err);

struct apply_request {
	bool overwrites;      /* a host edit is no obstacle */
	struct strings paths; /* relative to the task dir and normal; with none, all changes */
	/* Called in a child process, once nothing stands in the way. */
	int (*before_writing)(void *context, struct error *err);
	void *context;
};

/* Says what stands in the way of review_apply(), if anything. The box may be running. */
int review_check(const struct policy *policy, const struct apply_request *request,
		 struct error *err);

/*
 * Writes the changes to the task dir and drops them from the layer: all, or none if one is refused.
 * Only a path that the host changes at the last moment is left out by itself, and stays held. They
 * must be those of the last patch, if there was one. The box must be stopped.
 */
int review_apply(const struct policy *policy, const struct apply_request *request, uint64_t *count,
		 struct error *err);

/* Whether an apply has begun and not ended. Only review_apply() goes on with it. */
bool review_is_cut_off(const struct policy *policy);

/* Before the box is removed: takes that apply's own folders out of the task dir, and says so. */
void review_abandon(const struct policy *policy);

/* Whether the box has a place for held changes, as one does that has run in review mode. */
bool review_has_layer(const struct policy *policy);
