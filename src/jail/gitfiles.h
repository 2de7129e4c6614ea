/* Reads git's files as hostile input, and seals every path that they would make git read or run. */
#pragma once

#include "git/config.h"
#include "git/read.h"
#include "jail/view.h"

struct git_reader {
	struct pool *pool;
	struct view *view;
	unsigned files_read, accounts_asked;
};

/* One configuration file with all that it includes. */
struct git_config {
	struct git_settings all;
	struct git_settings own;   /* of the file itself */
	struct strings hook_paths; /* every core.hooksPath, whatever the condition on its include */
	struct strings included;   /* absolute, there or not */
	struct git_settings author; /* user.name and user.email, from unconditional includes too */
};

/* Adds to `config`. A missing file adds nothing. */
int gitfiles_read_config(struct git_reader *reader, const char *path, struct git_config *config,
			 struct error *err);

/* Seals the includes and hook folders that `config` names for this work tree. */
int gitfiles_seal(struct git_reader *reader, const struct git_config *config, const char *work_tree,
		  struct error *err);

/* Seals a hook folder, and whatever its hooks are symlinks to. */
int gitfiles_seal_hooks(struct git_reader *reader, const char *dir, struct error *err);

/* Resolves the path that a one-line file holds after `prefix`. False if there is none. */
bool gitfiles_follow(struct git_reader *reader, const char *file, const char *prefix,
		     const char **named, struct resolved *out);
