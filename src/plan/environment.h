/* The command's environment: empty but for a few variables and what the policy adds. */
#pragma once

#include "plan/identity.h"
#include "plan/view.h"
#include "policy/policy.h"

#define ENVIRONMENT_DEFAULT_PATH "/usr/local/bin:/usr/bin:/bin"

/* NAME=VALUE strings, ending with NULL. All are copies, as init wipes its command line. */
const char *const *environment_build(struct pool *pool, const struct policy *policy,
				     const struct view *view, const struct identity *identity);

/* The names of the variables that it may hold, but for the secrets. */
struct strings environment_names(struct pool *pool, const struct policy *policy);

/* What a call into a box brings along: NAME=VALUE for each variable that it passes, or NAME alone.
 */
struct strings environment_of_caller(struct pool *pool, const struct policy *policy);

/* A copy of `variables` with those changes. */
const char *const *environment_update(struct pool *pool, const char *const *variables,
				      const char *const *changes);
