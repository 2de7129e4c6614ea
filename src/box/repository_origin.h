/* The host's repository that a box works on, found by the same rules as for the jail. */
#pragma once

#include "jail/gitbox.h"
#include "jail/gitconfig.h"

struct origin {
	struct view view; /* unfinished: the grants and guards as they were asked for */
	struct git_layout layout;
	const char *own;	    /* the name of the task dir's git dir among layout.dirs */
	const char *head;	    /* the name of its HEAD among the refs */
	bool is_hidden;		    /* by the policy */
	struct git_settings config; /* the part of it that a jail may see */
};

/* Returns 1, or 0 if the task dir is no repository or the policy hides its git dir. */
int origin_find(struct pool *pool, const struct policy *policy, struct origin *origin,
		struct error *err);

/* The value of `section.key`, or an empty string. */
const char *origin_setting(const struct origin *origin, const char *section, const char *key);

/* "sha1" or "sha256". */
const char *origin_object_format(const struct origin *origin);

/* Opens the common dir. */
int origin_open(const struct origin *origin, struct error *err);
