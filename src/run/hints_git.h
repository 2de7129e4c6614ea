/* Says why git failed, where the jail is the reason. */
#pragma once

#include "policy/policy.h"
#include "sandbox/call.h"

/* For a call that has ended with the shell status `status`. NULL if there is nothing to say. */
const char *hints_explain_git(struct pool *pool, const struct policy *policy,
			      const struct call *call, int status);
