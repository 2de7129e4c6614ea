/* Says why a command did not run, where the jail is the reason. */
#pragma once

#include "policy/policy.h"
#include "sandbox/call.h"

/* NULL if there is nothing to add to what the command printed itself. */
const char *hints_explain(struct pool *pool, const struct policy *policy, const struct call *call,
			  int wait_status, int exec_errno);

/* A line if the call names a program that, on `jail_path`, is not the one the caller's shell runs.
 */
const char *hints_other_program(struct pool *pool, const struct policy *policy,
				const struct call *call, const char *jail_path);
