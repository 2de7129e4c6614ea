/* The comparators of the gate's keys. Each says how `inner` is wider, or NULL. */
#pragma once

#include "policy/widen.h"

const char *widen_hosts(const struct comparison *both, const struct key *key);
const char *widen_host_map(const struct comparison *both, const struct key *key);
const char *widen_ranges(const struct comparison *both, const struct key *key);
const char *widen_urls(const struct comparison *both, const struct key *key);
const char *widen_prices(const struct comparison *both, const struct key *key);
