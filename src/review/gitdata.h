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
 * The `classify` of a struct survey, whose context is a struct gitdata. A ".git" that the host
 * lacks is left out. Any other path that is in a git dir, or would help to make one, is refused.
 */
enum treatment gitdata_classify(void *context, const struct change *change);
