/*
 * The general orders of the ratchet, which compare one key of two policies. A comparison returns a
 * phrase that says how the inner value is wider than the outer one, or NULL if it is not.
 *
 * Paths are compared by where they lead, so this looks at the file system.
 */
#pragma once

#include "policy/key.h"
#include "policy/reach.h"

struct comparison {
	struct pool *pool;
	struct reach inner, outer; /* the new policy, and the one that it must stay within */
};

/* Compares by the key's enum key_order. */
const char *order_compare(const struct comparison *both, const struct key *key);

/* The first item of the inner list that the outer list does not cover, or NULL. */
const struct policy_text *order_find_added(const struct comparison *both, const struct key *key);

/* The phrase "ITEM (ORIGIN) WHY", or NULL if there is no item. */
const char *order_blame(const struct comparison *both, const struct policy_text *item,
			const char *why);

/* The comparison of env.set. */
const char *order_assignments(const struct comparison *both, const struct key *key);
