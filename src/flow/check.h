/* The checker: labels every value, rejects a flow into a sink, and writes the grants. Pure. */
#pragma once

#include "flow/rejection.h"
#include "plan/zones.h"

/* All that the verdict depends on, beside the program. */
struct facts {
	const struct policy *policy;
	const struct zones *zones;
	const char *start_dir, *home; /* as a jail sees them */
};

/* Returns whether the program is accepted. Only then do its grants hold. */
bool check_program(struct pool *pool, const struct facts *facts, struct program *program,
		   struct rejection *rejection);

/* Whether the variable is passed through from the caller, which makes it tainted. */
bool check_is_passed(const struct policy *policy, const char *name);
