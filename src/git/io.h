/* Files in git dirs that a jail may have written. Nothing here follows a symlink or blocks. */
#pragma once

#include "base/file.h"
#include "base/path.h"

struct gitio_item {
	int dir_fd; /* of the folder that holds it */
	const char *name;
	const char *path; /* from where the walk began */
	struct stat info;
};

struct gitio_walk {
	struct pool *pool;
	/* Returns 1 to go into a folder, 0 to go on, or -1. */
	int (*visit)(void *context, const struct gitio_item *item, struct error *err);
	void *context;
};

/* Visits `path` and what is below it. There is nothing to visit if it is missing or past a link. */
int gitio_walk(const struct gitio_walk *walk, int dir_fd, const char *path, struct error *err);

/* Opens a regular file for reading. Anything else is EINVAL. Returns -1 with errno on failure. */
int gitio_open(int dir_fd, const char *path);

/* Returns 1, or 0 and an empty text if the file is missing. */
int gitio_read(struct pool *pool, int dir_fd, const char *path, struct bytes *text,
	       struct error *err);

/* Makes a new file. */
int gitio_write(int dir_fd, const char *path, struct bytes content, struct error *err);
