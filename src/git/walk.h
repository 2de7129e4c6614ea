/*
 * The folders of a task dir in which git on the host would find a repository: the top, its direct
 * subfolders, and the gitlinks of each index on the way.
 */
#pragma once

#include "git/aside.h"
#include "git/scan.h"

struct git_walk {
	struct pool *pool;
	const struct git_summary *git;
	struct aside *aside; /* if set, a path that the jail has locked is unlocked */

	const char *top;	/* the task dir */
	struct strings folders; /* found so far: each has a ".git" or a "HEAD", and is there once */
	struct strings unread;	/* the git dirs whose index is not a valid one */
	struct strings marks;	/* of a box */
	void *seen;
};

#define AUTO_WALK __attribute__((cleanup(gitwalk_free)))

/* Finds the top and its subfolders, and the gitlinks that an enclosing repository has in them. */
int gitwalk_start(struct git_walk *walk, struct error *err);

/*
 * Adds the gitlinks of an index. Returns 1, or 0 if the index is not valid or leads too deep to
 * follow. For `hash_bytes` see gitindex_read().
 */
int gitwalk_add_gitlinks(struct git_walk *walk, const char *git_dir, const char *work_tree,
			 size_t hash_bytes, struct error *err);

/* The same for the repository in `work_tree`, if there is one, whose index no jail can write. */
int gitwalk_enter(struct git_walk *walk, const char *work_tree, struct error *err);

/*
 * A repository that a box has made stays writable when the box starts again, until the host changes
 * its settings or hooks. For that, the box's state folder keeps a mark of each: its folder, and the
 * state of its settings and hooks. This replaces the marks with those of `folders`.
 */
int gitwalk_mark(const struct git_walk *walk, const struct strings *folders, struct error *err);

/* Whether the repository in `folder` has a mark, and is still as it was then. */
bool gitwalk_is_marked(const struct git_walk *walk, const char *folder);

/* Whether a step, which is any word, comes to the folder for the first time. */
bool gitwalk_is_new(struct git_walk *walk, const char *step, const char *dir);

/* Whether a path leaves too little of PATH_MAX for the names in a git dir. */
bool gitwalk_is_too_deep(const char *path);

void gitwalk_free(struct git_walk *walk);
