/* The tools view, create and edit. They run inside the jail, and keep to its task dir. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/pool.h"

/* The subcommand that runs them there: VERB PATH, and for view FIRST and LAST. */
#define FILES_COMMAND "internal-file"

enum {
	FILES_BYTES_MAX = 16 << 20
};

struct file_target {
	struct pool *pool;
	const char *path; /* as the caller wrote it */
	int dir_fd;
	const char *name;
	const char *task_dir;
};

/* Prints lines `first` to `last` of a file with their numbers, or two levels of a folder. */
int files_view(const struct file_target *target, uint64_t first, uint64_t last, struct error *err);

/*
 * Each keeps the file's mode, ACL, owner and attributes, and its hard links if all are writable
 * files of the task dir. Where it can, it replaces the file in one step.
 */
int files_create(const struct file_target *target, struct bytes content, struct error *err);
int files_edit(const struct file_target *target, const char *old, const char *new,
	       struct error *err);

/* Opens the file for reading, unless it is no regular one. */
int files_open(const struct file_target *target, struct error *err);

/* create reads the content from stdin; edit reads the old text, a NUL and the new. */
int files_run(struct pool *pool, const char *task_dir, const char *const *words, struct error *err);
