/* The ratchet: whether one policy gives a jail anything that another does not. */
#pragma once

#include "base/error.h"
#include "policy/policy.h"

/* Fails if `inner` is wider than `outer` in any way, naming each key that is. */
int policy_within(struct pool *pool, const struct policy *inner, const struct policy *outer,
		  struct error *err);

/* The names of the keys ("limits.time"; "dir" for the task dir) whose values differ in meaning. */
struct strings policy_differences(struct pool *pool, const struct policy *a,
				  const struct policy *b);
