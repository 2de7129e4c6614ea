/* Says why a command did not run, or why git failed, where the jail is the reason. */
#pragma once

#include "policy/policy.h"
#include "sandbox/call.h"

/* NULL if there is nothing to add to what the command printed itself. */
const char *hints_explain(struct pool *pool, const struct policy *policy, const struct call *call,
			  int wait_status, int exec_errno);

/* A line if the call names a program that is another on `jail_path` than in the caller's shell. */
const char *hints_other_program(struct pool *pool, const struct policy *policy,
				const struct call *call, const char *jail_path);
