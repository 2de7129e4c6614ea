/* The part of the view that the policy names: the task dir, grants, and hidden or protected paths.
 */
#pragma once

#include "jail/view.h"
#include "policy/policy.h"

int grants_add(struct pool *pool, const struct policy *policy, struct view *view,
	       struct error *err);

/* The host folders where an earlier run of this policy may have planted something. Never fails. */
struct strings grants_territory(struct pool *pool, const struct policy *policy);

/* The first of `links` that lies in the territory, or NULL. */
const char *grants_planted_link(const struct strings *territory, const struct path_links *links);
