/* Finding all the hard links of some files. An inode does not list its names, so this searches. */
#pragma once

#include <sys/stat.h>

#include "base/pool.h"

struct linked_file {
	struct stat info;
	struct strings names; /* relative to the folder that was searched */
};

struct linked_files VECTOR(struct linked_file);

/*
 * Sorts the files, drops repeated ones, and adds the names that each has below a folder. It passes
 * over symlinks, ".git" and what cannot be read, and ends once all names are found.
 */
void hardlinks_find(struct pool *pool, int top_fd, struct linked_files *files);
