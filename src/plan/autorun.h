/*
 * fs.autorun in the view. The files that exist become read-only. Nothing is mounted for a missing
 * one, since a placeholder would show in `git status` and be left behind; run/sweep.h sets
 * it aside if the jail makes it.
 */
#pragma once

#include "plan/view.h"
#include "policy/policy.h"

/* For the task dir and the top of each writable grant. Call it after the grants are in the view. */
void autorun_add(struct pool *pool, const struct policy *policy, struct view *view);
