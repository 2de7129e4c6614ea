/* The ratchet: whether one policy gives a jail anything that another does not. */
#pragma once

#include "base/error.h"
#include "policy/keys.h"

/* Fails if `inner` is wider than `outer` in any way, naming each key that is. */
int policy_within(struct pool *pool, const struct policy *inner, const struct policy *outer,
		  struct error *err);

/* The names of the keys ("limits.time"; "dir" for the task dir) whose values differ in meaning. */
struct strings policy_differences(struct pool *pool, const struct policy *a,
				  const struct policy *b);

/* Those names with commas between, but for the two that bind only one call; NULL if none is left.
 */
const char *policy_lasting_changes(struct pool *pool, const struct policy *a,
				   const struct policy *b);

/*
 * Hands on what `outer` seals and distrusts. A policy that passed policy_within() needs this before
 * it runs, since a jail of `outer` can plant a symlink after the check.
 */
int policy_inherit(struct pool *pool, struct policy *inner, const struct policy *outer,
		   struct error *err);

/* Gives the policy another task dir, while its relative paths keep naming the same places. */
void policy_move(struct pool *pool, struct policy *policy, const char *task_dir);

/* Narrows a policy of defaults, which nobody asked for, to a ceiling. Check it afterwards. */
void policy_fit(struct pool *pool, struct policy *policy, const struct policy *ceiling);

bool policy_can_compare(const struct key *key);
