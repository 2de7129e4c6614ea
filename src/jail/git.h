/* Finds the repositories that a jail can reach: their git data is never writable, and shows no
 * credentials. */
#pragma once

#include "git/config.h"
#include "git/facts.h"
#include "jail/view.h"
#include "policy/policy.h"

/* One of a repository's git dirs: the main one, a submodule's or a linked worktree's. */
struct git_dir {
	const char *name;      /* relative to the common dir, ending in a slash unless empty */
	const char *work_tree; /* on the host, or NULL */
	struct git_settings settings; /* the user's, then its own; not for a jail to see */
};

/* Where the task dir's git data is on the host, and what a jail may see of it. */
struct git_layout {
	const char *common_dir;
	struct entries parts; /* of its stand-in */
	struct git_dirs VECTOR(struct git_dir) dirs;
	size_t policy_guards; /* how many of the view's first guards are not git's */
};

struct git_summary {
	struct git_settings settings; /* the user's; not for a jail to see */
	struct git_layout layout;     /* if is_shown */
	bool is_private;	      /* the jail writes to a box's own git dir (gitbox.h) */
	bool is_shown;		      /* the task dir is a repository that the jail can read */
	const char *author_config; /* the caller's name and email as git configuration, or NULL */
	struct strings programs;   /* as in struct git_facts */
	struct strings weaker;	   /* a sentence for each protection that falls short */
};

/* Call it after the grants are in the view. */
int git_add(struct pool *pool, const struct policy *policy, struct view *view,
	    struct git_summary *summary, struct error *err);

/* For git_disarm(). Call it after view_finish(). */
struct git_facts git_gather_facts(struct pool *pool, const struct policy *policy,
				  const struct view *view, const struct git_summary *summary);
