/* The jails in which src/git runs its scripts for a box. */
#pragma once

#include "box/box.h"
#include "git/job.h"

/*
 * The `run` of a struct git_job whose context is a box. For a script in the box's own jail it
 * starts the box if need be; that counts as no call, and limits.output does not bind it.
 */
int box_run_git_script(const struct git_job *job, const struct git_script *script,
		       struct error *err);
