/* What a work tree on the host ignores, by its own files and the user's settings. */
#pragma once

#include <sys/stat.h>

#include "git/run.h"

/* A folder that is in a work tree. */
struct git_folder {
	const struct git_program *git;
	const char *path;
	const struct stat *owner; /* whom git runs as, or NULL for the caller */
	bool is_top, is_sha256;
};

/* Fails if the folder is in no work tree, or in one that git refuses. */
int git_folder_open(struct pool *pool, const struct git_program *git, const char *path,
		    struct git_folder *folder, struct error *err);

/*
 * Sets `is_ignored` for each of `paths`. They are relative to the folder, need not exist, lead
 * through no symlink, and end with a slash if they are folders. A tracked path is not ignored. Nor
 * is anything if the folder itself is, as a project is in a home folder whose repository ignores
 * "*".
 */
int git_find_ignored(const struct git_folder *folder, const struct strings *paths, bool *is_ignored,
		     struct error *err);
