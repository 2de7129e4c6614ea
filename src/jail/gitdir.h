/*
 * The stand-in that a jail sees for a git dir: a filtered config, and the original's other parts
 * mounted one by one. A mount over the config file alone would fall off when git on the host
 * replaces that file.
 */
#pragma once

#include "jail/git.h"
#include "jail/gitfiles.h"

/* A git dir, or a folder on the way to one, inside the stand-in. */
struct subdir {
	const char *name;      /* relative to the stand-in, ending in a slash unless empty */
	const char *work_tree; /* or NULL if its config has to say */
	struct git_config config;
};

struct repository {
	struct git_reader reader;
	struct git_config global;
	struct error global_error; /* empty text if there is none */
	const char *work_tree;
	struct guard stand_in;
	struct subdirs VECTOR(struct subdir) subdirs;
	struct git_dirs dirs;
};

/* Adds the stand-in to the view, with its submodules and worktrees, and seals what they name. */
int gitdir_add_stand_in(struct repository *repo, const struct resolved *git_dir,
			const char *work_tree, struct error *err);

/* The folder that a git dir's config says it belongs to, or NULL. */
const char *gitdir_work_tree(struct git_reader *reader, const struct git_config *config,
			     const char *git_dir);
