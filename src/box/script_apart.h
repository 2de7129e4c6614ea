/* A jail for one of src/git's scripts, with none of the box's grants, files or processes. */
#pragma once

#include "git/job.h"

/* The `run` of a struct git_job whose context is a box, for any jail but GIT_JAIL_JOB. */
int script_run_apart(const struct git_job *job, const struct git_script *script, struct error *err);
