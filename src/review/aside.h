/* Keeping an apply from writing what the host would then run unasked. */
#pragma once

#include "review/steps.h"

/*
 * Gives another target to each step that would supply an entry of fs.autorun, or a hook or an
 * included configuration file of the host's repositories in `work_trees`.
 */
int aside_choose(struct steps *steps, const struct strings *work_trees, struct error *err);

/* Prints a line for each of those steps that is done. */
void aside_tell(const struct steps *steps);
