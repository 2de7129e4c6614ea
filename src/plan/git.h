/* Puts what git_scan() finds into the view. */
#pragma once

#include "git/scan.h"
#include "plan/view.h"

#define GIT_JAIL_CONFIG "/etc/gitconfig"

/* Call it after the grants and the policy's guards are in the view. */
int git_add(struct pool *pool, const struct policy *policy, struct view *view,
	    struct git_summary *git, struct error *err);

/* The jail's variables with those added that git needs, unless the policy has set them. */
const char *const *git_add_variables(struct pool *pool, const struct view *view,
				     const struct git_summary *git, const char *const *variables);
