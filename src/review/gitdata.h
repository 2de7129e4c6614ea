/*
 * Keeps git data out of diffs and applies. Git on the host would run the hooks, and obey the
 * config, of any git dir that a jail got into the task dir.
 */
#pragma once

#include "layers/changes.h"

struct gitdata {
	const struct trees *trees;
	const char *git_dir;	   /* the last one that the walk has entered, or NULL */
	struct strings work_trees; /* result: the folders of the layer that have a ".git" */
};

/*
 * Returns a survey to run, whose context is a struct gitdata. It leaves out a ".git" that the host
 * lacks, and refuses any other path that is in a git dir or would help to make one.
 */
struct survey gitdata_survey(const struct trees *trees);
