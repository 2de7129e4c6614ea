/* What a make outside the jail passes to a make inside it. */
#pragma once

#include "policy/policy.h"

/*
 * NAME=VALUE for each variable to set. Switches such as -n always pass, or a dry run would really
 * run. If the policy keeps MAKEFLAGS, so do the other options and the command line's variables.
 */
struct strings makeflags_pass(struct pool *pool, const struct policy *policy);
