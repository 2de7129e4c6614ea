/* The comparisons of the keys that name host paths; see order.h. They look at the file system. */
#pragma once

#include "policy/order.h"

/* For the task dir's path, which is not a key. */
const char *order_dir(const struct comparison *both);

const char *order_task(const struct comparison *both, const struct key *key);
const char *order_read_grants(const struct comparison *both, const struct key *key);
const char *order_write_grants(const struct comparison *both, const struct key *key);
const char *order_guards(const struct comparison *both, const struct key *key);
const char *order_etc(const struct comparison *both, const struct key *key);
const char *order_programs(const struct comparison *both, const struct key *key);
const char *order_flow_mode(const struct comparison *both, const struct key *key);
const char *order_log(const struct comparison *both, const struct key *key);

/* Whether the inner jail can do more than the outer one at a resolved path, which may be NULL. */
bool order_gains_access(const struct comparison *both, const char *path);
