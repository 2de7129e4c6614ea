/*
 * The task dir's git data: readable, never writable, and without credentials.
 *
 * The jail sees a stand-in for the git dir, with a filtered config and the original's other parts
 * mounted one by one. A mount over the config file alone would fall off when git on the host
 * replaces that file.
 */
#pragma once

#include "jail/view.h"

struct git_summary {
	bool is_shown;		   /* the task dir is a repository that the jail can read */
	const char *author_config; /* the caller's name and email as git configuration, or NULL */
};

/* Call it after the grants are in the view. */
int git_add(struct pool *pool, struct view *view, struct git_summary *summary, struct error *err);
