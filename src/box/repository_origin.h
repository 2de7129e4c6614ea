/* The host's repository that a box works on, found by the same rules as for the jail. */
#pragma once

#include "git/job.h"
#include "policy/policy.h"

/*
 * Returns 1, or 0 if the task dir is no repository or the policy hides its git dir. Then `err` says
 * which.
 */
int origin_find(struct pool *pool, const struct policy *policy, struct git_origin *origin,
		struct error *err);
