/* The part of the view that the policy names: the task dir, grants, hidden and protected paths. */
#pragma once

#include "plan/view.h"
#include "policy/policy.h"

int grants_add(struct pool *pool, const struct policy *policy, struct view *view,
	       struct error *err);
