/*
 * Changes to a policy, later over earlier. Every text and origin must live as long as the pool.
 * The caller puts the origin in front of an error.
 */
#pragma once

#include "base/error.h"
#include "policy/keys.h"
#include "policy/value.h"

/* Sets a key to one literal value, or adds that to its list: what an alias flag does. */
int compose_literal(struct pool *pool, struct policy *policy, const struct key *key,
		    const char *text, const char *origin, struct error *err);

/*
 * The same for each item of a profile line or of --set, where "none" empties the key. `name` is the
 * key as it was written, which says what route it belongs to.
 */
int compose_value(struct pool *pool, struct policy *policy, const struct key *key, const char *name,
		  const struct value *value, const char *origin, struct error *err);

/* For a key that holds no number: takes an entry that is already in its stored form, or empties it.
 */
void compose_add(struct pool *pool, struct policy *policy, const struct key *key,
		 struct policy_text entry);
void compose_clear(struct policy *policy, const struct key *key, const char *origin);

/* The entries of a list key. */
struct policy_list *compose_list(struct policy *policy, const struct key *key);

/* Copies one key, or all of them, so that a change to the copy leaves the original as it is. */
void compose_copy(struct pool *pool, struct policy *policy, const struct key *key,
		  const struct policy *from);
struct policy compose_clone(struct pool *pool, const struct policy *policy);

/* Merges repeated entries. The lists keep struct policy's promises only after this. */
void compose_finish(struct policy *policy);

/* Refuses values that are each valid, and do not go together. For the finished policy. */
int compose_check(struct pool *pool, const struct policy *policy, struct error *err);
