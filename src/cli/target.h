/* Where a command line's call goes: into a jail of its own, a box, or the jail that it is in. */
#pragma once

#include "box/box.h"
#include "cli/options.h"

struct target {
	struct policy policy; /* of the call */
	struct box box;	      /* locked, if it has a name */
	bool is_new;	      /* the box was made for this call */
	bool is_unnamed;      /* and the caller did not choose its name */
	bool is_inside;
	struct policy jail; /* if is_inside: the policy of the jail around this process */
	struct audit lone_audit;
};

/*
 * Composes the policy and, for a box, opens or makes it. `box_prefix`, if not NULL, asks
 * for a new box where the options name none. After a failure the policy is as much as could be made
 * of the options, and the audit log is open if it can be. For a box, narrow_box() must follow.
 */
int target_open(struct pool *pool, const struct options *options, const char *box_prefix,
		struct target *target, struct error *err);

/* The same state for options that could not be read. */
void target_salvage(struct pool *pool, const struct options *options, struct target *target);

/* The policy that a call with these options would have. It makes and changes no box. */
int target_preview(struct pool *pool, const struct options *options, struct policy *policy,
		   struct error *err);
