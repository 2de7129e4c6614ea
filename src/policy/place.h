/*
 * Where a policy's paths lead on this host, and which symlinks on the way a jail may have made.
 * This looks at the file system.
 */
#pragma once

#include "base/path.h"
#include "policy/policy.h"

struct place {
	const char *spelled; /* absolute */
	/* Resolved as far as it exists. NULL if that depends on what is made there later. */
	const char *path;
	struct path_links links;
	bool exists;
	int failure; /* the errno of a look-up that failed, so that `path` is a guess; or 0 */
	struct stat info;
};

/* `path` starts at `dir`, which is absolute. */
struct place place_find(struct pool *pool, const char *dir, const char *path);

/* The policy's task dir, which starts at the current folder. */
struct place place_of_task(struct pool *pool, const struct policy *policy);

/* Whether `dir`, which is resolved, is known to be /, the home folder or above it. */
bool place_holds_home(struct pool *pool, const char *dir);

/*
 * The policy's territory: the folders that its jails can write, or that the jails of a policy which
 * it narrows could. If one of them cannot be looked up, this fails, and `out` may lack it.
 */
int place_territory(struct pool *pool, const struct policy *policy, struct strings *out,
		    struct error *err);

/* The same for a caller that has resolved the task dir. */
int place_territory_at(struct pool *pool, const struct policy *policy, const char *task_dir,
		       struct strings *out, struct error *err);

/* Whether the path is directly in / or /dev, or below /proc, where no jail can make a name. */
bool place_is_beyond_jails(const char *path);

/* The first of `links` that a jail could have made in the territory, or NULL. */
const char *place_planted_link(const struct strings *territory, const struct path_links *links);

/* For a territory that is known only in part: fails if a jail could have made one of `links`. */
int place_refuse_links(const struct path_links *links, struct error *err);

/* Makes the task dir absolute and free of symlinks, so that it means the same from any folder. */
int policy_anchor(struct pool *pool, struct policy *policy, struct error *err);

/* Resolves the task dir, which must be a folder. The caller judges the symlinks on the way. */
int place_task_dir(struct pool *pool, const struct policy *policy, struct resolved *task,
		   struct error *err);
