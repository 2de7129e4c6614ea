/*
 * What a policy's jail can do with each host path. This follows the jail's own rules: the deepest
 * grant decides, the task dir before a grant of the same place, and hide and protect win.
 */
#pragma once

#include "policy/place.h"

struct reach_item {
	struct place place;
	const struct policy_text *entry;
};

/* Sorted by place. */
struct reach_items VECTOR(struct reach_item);

struct reach {
	struct pool *pool;
	const struct policy *policy;
	struct place task; /* its path is never NULL */
	bool has_task;	   /* false for a folder that cannot be a task dir */
	struct reach_items ro, rw, hide, protect;
	struct strings territory;
};

struct reach reach_of(struct pool *pool, const struct policy *policy);

/* The places of any list of paths of the policy. */
struct reach_items reach_list(const struct reach *reach, const struct policy_list *list);

/* The first item for exactly that place, or NULL. Others for it follow. */
const struct reach_item *reach_find(const struct reach_items *items, const struct place *place);

/* The deepest item at or above a resolved path, or NULL. */
const struct reach_item *reach_above(const struct reach *reach, const struct reach_items *items,
				     const char *path);

/* The most that the jail can do to a resolved path. */
enum task_mode reach_access(const struct reach *reach, const char *path);

/*
 * A root caller's jail acts as the owner of a grant that is writable or private, and root opens the
 * folders above it. Says whether that is more than `reach` can do there, by the permission bits.
 */
bool reach_lacks_owner(const struct reach *reach, const struct place *place, bool as_owner);

/* Whether anyone may read it, so that a read-only grant of it needs no owner's rights. */
bool reach_is_public(const struct place *place);
