/*
 * What a policy's jail can do with each host path. This follows the jail's own rules: the deepest
 * grant decides, the task dir wins over a grant of the same place, and hide and protect win over
 * both. It looks at the file system.
 */
#pragma once

#include "policy/pattern.h"
#include "policy/place.h"

/* An item of a list of paths, and where it leads. */
struct reach_path {
	struct place place;
	const struct policy_text *item;
};

/* Sorted by place. */
struct reach_paths VECTOR(struct reach_path);

struct reach {
	struct pool *pool;
	const struct policy *policy;
	struct place task; /* its path is never NULL */
	bool has_task;	   /* false for a folder that cannot be a task dir */
	struct reach_paths ro, rw, hide, protect;
	struct patterns hide_patterns, protect_patterns; /* with their bases resolved */
	struct strings territory;			 /* see place_territory() */
};

struct reach reach_of(struct pool *pool, const struct policy *policy);

/* Looks up any of the policy's lists of paths. */
struct reach_paths reach_list(const struct reach *reach, const struct policy_list *list);

/* The first symlink on the way to the place that the policy's jails could have made, or NULL. */
const char *reach_planted_link(const struct reach *reach, const struct place *place);

/* The one of `paths` that is the same place, whatever the policy's jails do later; or NULL. */
const struct reach_path *reach_find_same(const struct reach *reach, const struct reach_paths *paths,
					 const struct place *place);

/* The deepest of `paths` at or above a resolved path, or NULL. */
const struct reach_path *reach_above(const struct reach *reach, const struct reach_paths *paths,
				     const char *path);

/* The most that the jail can do to a resolved path. */
enum task_mode reach_access(const struct reach *reach, const char *path);

/*
 * When root is the caller, the jail acts as the owner of a grant that is writable or private, and
 * root opens the folders above the grant. So a new grant at `place` can bypass permission bits that
 * stop the policy's jail today. Returns whether it would.
 */
bool reach_lacks_owner(const struct reach *reach, const struct place *place, bool as_owner);

/* Whether anyone may read it, so that a read-only grant of it needs no owner's rights. */
bool reach_is_public(const struct place *place);
