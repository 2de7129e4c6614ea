/* Puts what git_survey() finds into the view. */
#pragma once

#include "git/facts.h"
#include "git/survey.h"
#include "plan/view.h"

#define GIT_JAIL_CONFIG "/etc/gitconfig"

/* Where the task dir's git data is on the host, and what a jail may see of it. */
struct git_layout {
	const char *common_dir;
	const char *own_dir;   /* the name of the task dir's own git dir, as in struct git_dir */
	const char *work_tree; /* the task dir, or with fs.repo a folder above it */
	struct entries parts;  /* of its stand-in */
	struct git_dirs dirs;
	size_t policy_guards; /* how many of the view's first guards are not git's */
};

struct git_summary {
	struct git_layout layout;     /* if is_shown */
	bool is_private;	      /* the jail writes to a box's own git dir (git_private.h) */
	bool is_shown;		      /* the jail can read the task dir's repository */
	struct git_settings settings; /* all that count in the task dir; not for the jail to see */
	const char *jail_config;      /* the text of GIT_JAIL_CONFIG, or NULL */
	struct strings enclosing, programs; /* as in struct git_facts */
	struct strings weaker;		    /* a sentence for each protection that falls short */
};

/* Call it after the grants are in the view. */
int git_add(struct pool *pool, const struct policy *policy, struct view *view,
	    struct git_summary *summary, struct error *err);

/* The jail's variables with those added that git needs, unless the policy has set them. */
const char *const *git_add_variables(struct pool *pool, const struct view *view,
				     const struct git_summary *summary,
				     const char *const *variables);

/* For git_disarm(). Call it after view_finish(). */
struct git_facts git_gather_facts(struct pool *pool, const struct policy *policy,
				  const struct view *view, const struct git_summary *summary);
