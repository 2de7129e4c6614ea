/* The comparisons of the gate's keys that depend on other keys; see order.h. They read no file. */
#pragma once

#include "policy/order.h"

const char *order_hosts(const struct comparison *both, const struct key *key);
const char *order_host_map(const struct comparison *both, const struct key *key);
const char *order_prices(const struct comparison *both, const struct key *key);
const char *order_dest_hosts(const struct comparison *both, const struct key *key);
const char *order_dest_accept(const struct comparison *both, const struct key *key);
