/* Finds the text of a profile, in the file system or among the shipped ones, and reads it. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/pool.h"
#include "policy/shipped.h"

enum {
	SOURCE_SIZE_MAX = 1024 * 1024
};

struct source {
	const char *label; /* for messages; the path, for a file */
	const char *data;
	size_t size;
	const struct shipped_profile *shipped; /* NULL for a file */
	bool regular;			       /* a file, and not a pipe or a device */
	dev_t device;
	ino_t inode;
};

/* The profile that the caller named, then the one that it extends, and so on. */
struct source_chain VECTOR(struct source);

/* The folders where a name is looked up, in order. */
struct strings source_dirs(struct pool *pool);

/* The names of the compiled-in profiles, with `separator` between them. */
const char *source_shipped_names(struct pool *pool, const char *separator);

/* The compiled-in profile of that name. False if there is none. */
bool source_shipped(struct pool *pool, const char *name, struct source *source);

/*
 * Reads the profile that comes next in `chain`. With a "/", `name` is a file, relative to the last
 * of the chain. Otherwise it is the first in `dirs`, then among the shipped ones, that the chain
 * does not hold yet, so that a profile can extend the one that it shadows. A name that is
 * nowhere is tried again in lower case.
 */
int source_read(struct pool *pool, const struct strings *dirs, const struct source_chain *chain,
		const char *name, struct source *source, struct error *err);
