/*
 * The task dir's git data: readable, never writable, and without credentials.
 *
 * The jail sees a stand-in for the git dir, with a filtered config and the original's other parts
 * mounted one by one. A mount over the config file alone would fall off when git on the host
 * replaces that file.
 */
#pragma once

#include "jail/view.h"

/* One of a repository's git dirs: the main one, a submodule's or a linked worktree's. */
struct git_dir {
	const char *name;      /* relative to the common dir, ending in a slash unless empty */
	const char *work_tree; /* on the host, or NULL */
};

/* Where the task dir's git data is on the host, and what a jail may see of it. */
struct git_layout {
	const char *common_dir;
	struct entries parts; /* of its stand-in */
	struct git_dirs VECTOR(struct git_dir) dirs;
	size_t policy_guards; /* how many of the view's first guards are not git's */
};

struct git_summary {
	struct git_layout layout;  /* if is_shown */
	bool is_private;	   /* the jail writes to a box's own git dir (gitbox.h) */
	bool is_shown;		   /* the task dir is a repository that the jail can read */
	const char *author_config; /* the caller's name and email as git configuration, or NULL */
};

/* Call it after the grants are in the view. */
int git_add(struct pool *pool, struct view *view, struct git_summary *summary, struct error *err);
