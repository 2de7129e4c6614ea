/* exec.allow, as Landlock rules. */
#pragma once

#include "plan/plan.h"
#include "sandbox/landlock.h"

/* In the finished view. Unless `must_exist`, a program that this view lacks is passed over. */
int programs_allow(const struct landlock *landlock, const struct plan *plan, bool needs_shell,
		   bool must_exist, struct error *err);
