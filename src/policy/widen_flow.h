/* The comparators of the keys of dataflow analysis. Each says how `inner` is wider, or NULL. */
#pragma once

#include "policy/widen.h"

const char *widen_flow_mode(const struct comparison *both, const struct key *key);
const char *widen_labelled(const struct comparison *both, const struct key *key);
const char *widen_destinations(const struct comparison *both, const struct key *key);
