/*
 * The patterns of fs.hide and fs.protect. Pure.
 *
 * A part matches one name as fnmatch(3) does, with a leading dot too, and also the name that is
 * spelled like the part. The part "**" stands for any number of folders, other than ".git".
 */
#pragma once

#include "policy/policy.h"

struct pattern {
	const char *base;	  /* the absolute path before the first wildcard */
	const char *const *parts; /* the rest, then NULL; none if it matches only the base */
	const struct policy_text *item;
};

struct patterns VECTOR(struct pattern);

/* Returns whether the item is a pattern. A relative one starts at `task_dir`. */
bool pattern_read(struct pool *pool, const char *task_dir, const struct policy_text *item,
		  struct pattern *out);

/* Those of the list's items that are patterns. */
struct patterns pattern_list(struct pool *pool, const char *task_dir,
			     const struct policy_list *list);

/* Why the pattern cannot mean what its writer meant, with the fix; or NULL. */
const char *pattern_find_flaw(const struct pattern *pattern);

bool pattern_has_wildcard(const char *part);
bool pattern_is_any_depth(const char *part);
bool pattern_matches_name(const char *part, const char *name);

/* Whether one of the patterns matches a normal, absolute path, or a folder above it. */
bool patterns_hold(const struct patterns *patterns, const char *path);

/* Whether `wide` is known to hold every path that `narrow` matches. */
bool pattern_covers(const struct pattern *wide, const struct pattern *narrow);

bool pattern_has_same_parts(const struct pattern *a, const struct pattern *b);
