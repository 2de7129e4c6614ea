/* Decides which of the settings that a jail has written git on the host may obey. */
#pragma once

#include "git/aside.h"

#define DISARM_HARD_LINK "a later jail could change it through its other hard link"

/* A git dir that the jail could write. */
struct disarm_place {
	struct aside *aside;
	const char *task_dir, *git_dir;
	const char *work_tree;	 /* through which git comes to it, or NULL */
	bool may_name_work_tree; /* its settings may name any work tree whose ".git" leads here */
};

/*
 * Sets the configuration file `name` aside unless all of it is harmless, and writes back what is.
 * Returns the size in bytes that it gives the repository's object names.
 */
size_t disarm_settings(const struct disarm_place *place, const char *name);
