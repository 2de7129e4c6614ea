/* Takes the secrets that can be recognised out of a text that will be kept. */
#pragma once

#include "policy/policy.h"

/* The NAME=VALUE pairs that the policy hands to a jail and that are long enough to be secrets. */
struct strings redact_variables(struct pool *pool, const struct policy *policy);

/* Writes $NAME for each of those values, and "..." for the credentials and query of each URL. */
const char *redact_text(struct pool *pool, const struct strings *variables, const char *text);
