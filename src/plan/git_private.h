/*
 * Git in a box: the box's private git dir (git/job.h) appears in place of the host's, and borrows
 * the host's objects through read-only mounts. The guards of the host's git data all stay.
 */
#pragma once

#include "plan/git.h"

/*
 * Call it after git_add(). It does nothing outside a box, or in one that has no git dir, except to
 * show policy->work_dir at GITJOB_FOLDER: writable, unless fs.task is none.
 */
int git_private_add(struct pool *pool, const struct policy *policy, struct view *view,
		    struct git_summary *git, struct error *err);
