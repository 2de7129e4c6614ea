/*
 * Sets files aside in a tree that a jail has written, and may still write: each gets a name with
 * AUTORUN_ASIDE, under which no tool on the host looks for it. Nothing is deleted.
 */
#pragma once

#include "base/path.h"

struct aside_note {
	const char *path;   /* on the host, under its old name */
	const char *reason; /* a sentence that says why, and gives the new name */
};

struct saved_mode {
	const char *path;
	mode_t mode;
};

struct aside {
	struct pool *pool;
	/* Resolved paths. The innermost that holds a path says whether the jail can write it. */
	struct strings writable, read_only;

	struct VECTOR(struct aside_note) notes;
	struct VECTOR(struct saved_mode) modes; /* for aside_finish() to put back */
	struct error failure; /* the first one; its text is empty if there is none */
};

bool aside_is_writable(const struct aside *aside, const char *path);

/* Gives the owner back the rights that the jail took from a path and the folders above it. */
void aside_unlock(struct aside *aside, const char *path);

/*
 * Resolves a path that the jail has named. Fails with ELOOP at a symlink that a jail could change,
 * or that leads elsewhere for git than for this process.
 */
int aside_resolve(struct aside *aside, const char *path, struct resolved *out, struct error *err);

/*
 * Renames a path that the jail can write and that has no symlink above it, and adds a note. Returns
 * whether it did.
 */
bool aside_move(struct aside *aside, const char *path, const char *reason);

/* Keeps an error for aside_finish(), so that the caller can go on with the other files. */
void aside_note_failure(struct aside *aside, const struct error *err);

/* Puts back the modes that the jail had left, and returns the first failure. */
int aside_finish(struct aside *aside, struct error *err);
