/*
 * Has git make a patch from contents alone. They go into a scratch repository, which has no setting
 * or attribute of anybody's, as pairs of trees: one before, and one after.
 */
#pragma once

#include <stdio.h>

#include "git/run.h"

enum {
	GIT_PATCH_PAIRS = 3
};

struct git_patch {
	struct pool *pool;
	const struct git_program *git;
	bool is_sha256;
	int parent_fd, dir_fd;
	FILE *stream;				  /* for git fast-import */
	struct strings files[GIT_PATCH_PAIRS][2]; /* the lines of each tree */
	size_t blobs;
};

enum git_patch_form {
	GIT_PATCH_TEXT,	  /* as git diff prints it */
	GIT_PATCH_BINARY, /* every file in git's encoding for binary ones */
	GIT_PATCH_STAT,
};

/*
 * Makes the repository in the folder `parent_fd`, which no jail can write. git apply takes binary
 * patches only with ids of its own repository's kind. Call git_patch_end() also after a failure.
 */
int git_patch_begin(struct git_patch *patch, struct pool *pool, const struct git_program *git,
		    int parent_fd, bool is_sha256, struct error *err);

/* Adds a file or a symlink, or for a folder's mode an entry that stands for an empty folder. */
void git_patch_add(struct git_patch *patch, unsigned pair, bool is_after, const char *path,
		   mode_t mode, struct bytes content);

/* After the last git_patch_add(). */
int git_patch_import(struct git_patch *patch, struct error *err);

bool git_patch_is_empty(const struct git_patch *patch, unsigned pair);

/* Returns a file in memory with the difference between the trees of a pair. */
int git_patch_make(const struct git_patch *patch, unsigned pair, enum git_patch_form form,
		   bool finds_renames, struct error *err);

void git_patch_end(struct git_patch *patch);
