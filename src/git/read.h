/* Reads the small files and the folders of a git dir, as hostile input. */
#pragma once

#include "base/file.h"
#include "base/path.h"

/*
 * Reads a file that path_resolve() found. Anything but a regular file reads as empty, since
 * opening a device or reading /proc can have effects.
 */
int gitread_file(struct pool *pool, const struct resolved *file, size_t max_size,
		 struct bytes *text, struct error *err);

/*
 * The path that a one-line file holds after `prefix`, made absolute, as in ".git" and "commondir".
 * `named` is NULL if the file holds something else.
 */
int gitread_pointer(struct pool *pool, const char *file, const char *prefix, const char **named,
		    struct error *err);

/* The resolved folder that the ".git" of `work_tree` is or leads to, or NULL. */
int gitread_find_git_dir(struct pool *pool, const char *work_tree, const char **git_dir,
			 struct error *err);

/* The same, with NULL also after a look-up that failed. */
const char *gitread_git_dir(struct pool *pool, const char *work_tree);

/* Whether git could take this folder for a git dir, whatever its name. */
bool gitread_is_git_dir(struct pool *pool, const char *dir);

struct git_name {
	const char *name;
	mode_t type; /* S_IFDIR and so on */
};

struct git_names VECTOR(struct git_name);

/* Lists a folder that is reached through no symlink. A missing one is empty. */
int gitread_folder(struct pool *pool, const char *dir, struct git_names *names, struct error *err);
