/* Reads the refs of a git dir without running git, which would obey that git dir's config. */
#pragma once

#include "box/repository_files.h"

struct ref {
	const char *name;
	const char *value; /* an object id, or "ref: NAME" */
};

struct refs VECTOR(struct ref);

bool refs_is_id(const char *text);

/*
 * The refs of the git dir `dir` (empty, or ending in a slash), sorted by name: those under refs/,
 * HEAD, and worktrees/NAME/HEAD. It fails rather than pass over one that it cannot read.
 */
int refs_read(struct pool *pool, int dir_fd, const char *dir, struct refs *refs, struct error *err);

const struct ref *refs_find(const struct refs *refs, const char *name);

/* The name that `name` comes to after any symbolic refs. */
const char *refs_follow(const struct refs *refs, const char *name);

/* The object id that `name` comes to, or an empty string. */
const char *refs_resolve(const struct refs *refs, const char *name);

/* Every object id that a ref holds. */
struct strings refs_ids(struct pool *pool, const struct refs *refs);

/*
 * What keeps commits alive in a git dir and its submodules' git dirs: each ref with an id, and each
 * stash. A submodule's names start with its git dir, as in "modules/NAME/refs/stash".
 */
int refs_read_tips(struct pool *pool, int dir_fd, struct refs *tips, struct error *err);
