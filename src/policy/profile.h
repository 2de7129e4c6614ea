/* Profiles: a chain of INI files over the built-in defaults. Loading one reads those files. */
#pragma once

#include "base/error.h"
#include "policy/policy.h"

#define PROFILE_DEFAULT "locked"

enum {
	PROFILE_DEPTH_MAX = 16 /* files in one chain of "extends" */
};

/* Replaces the policy with the profile `name`, a name or a file. compose_finish() must follow. */
int profile_load(struct pool *pool, const char *name, struct policy *policy, struct error *err);

/* The built-in defaults alone, with no file read. compose_finish() must follow. */
int profile_load_defaults(struct pool *pool, struct policy *policy, struct error *err);
