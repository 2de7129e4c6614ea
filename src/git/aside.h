/* The changes that git_disarm() makes to a tree that a jail has written, and may still write. */
#pragma once

#include "base/path.h"
#include "git/disarm.h"

#define ASIDE_HARD_LINK "a later jail could change it through its other hard link"

struct lent_mode {
	const char *path;
	mode_t mode;
};

struct disarming {
	struct pool *pool;
	const struct git_facts *facts;
	struct git_notes *notes;
	struct lent_modes VECTOR(struct lent_mode) lent;
	struct error failure; /* the first one; its text is empty if there is none */
};

void aside_note_failure(struct disarming *work, const struct error *err);

/* Gives the owner back the rights that the jail took from a path and the folders above it. */
void aside_unlock(struct disarming *work, const char *path);

/* Puts back the modes that the jail had left. */
void aside_relock(struct disarming *work);

/*
 * Resolves a path that the jail has named. Fails with ELOOP at a symlink that a jail could change,
 * or that leads elsewhere for git than for this process.
 */
int aside_resolve(struct disarming *work, const char *path, struct resolved *out,
		  struct error *err);

/* Renames a path that has no symlink above it, and notes why. True if it was there and is gone. */
bool aside_move(struct disarming *work, const char *path, const char *reason);

/* A git dir, and the work trees that its settings may name. */
struct config_place {
	const char *git_dir;
	const char *work_tree;	 /* through which git comes to it, or NULL */
	bool may_name_work_tree; /* another one, whose ".git" leads here */
};

/*
 * Sets the configuration file `name` aside unless all of it is harmless, and writes back what is.
 * Returns the size in bytes that it gives the repository's object names.
 */
size_t aside_settings(struct disarming *work, const struct config_place *place, const char *name);
