/* The comparators of the keys that name host paths. Each says how `inner` is wider, or NULL. */
#pragma once

#include "policy/keys.h"
#include "policy/reach.h"

struct comparison {
	struct pool *pool;
	struct reach inner, outer;
};

const char *widen_dir(const struct comparison *both);
const char *widen_task(const struct comparison *both, const struct key *key);
const char *widen_grants(const struct comparison *both, const struct key *key);
const char *widen_guards(const struct comparison *both, const struct key *key);
const char *widen_devices(const struct comparison *both, const struct key *key);
const char *widen_etc(const struct comparison *both, const struct key *key);
const char *widen_programs(const struct comparison *both, const struct key *key);

/* Whether `inner` can do more at the place of one of `outer`'s items. */
bool widen_lifts(const struct comparison *both, const struct reach_item *item);
