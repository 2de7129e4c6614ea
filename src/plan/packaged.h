/*
 * What in /etc is provably a package's, and so holds nothing of this host's:
 *
 *  - a conffile that still has the digest in dpkg's database;
 *  - a file that ucf manages, if it equals one that its package ships under /usr;
 *  - those packages' folders, and the symlinks in them that lead to something the jail sees.
 *
 * Each counts only if anyone may read it, and every folder above it.
 */
#pragma once

#include "base/path.h"

/* It is replaced whenever a package changes. */
#define PACKAGED_DATABASE "/var/lib/dpkg/status"

/* A file, a folder or a symlink. */
struct etc_node {
	const char *path; /* absolute */
	mode_t mode;
	struct bytes content; /* a file's bytes or a symlink's text */
	struct timespec mtime;
};

struct etc_nodes VECTOR(struct etc_node);

/*
 * Gives each folder before what is in it. Nothing within `taken`, which the jail sees by other
 * means, or within `hidden` is among them. The bytes are those that were checked.
 */
int packaged_find(struct pool *pool, const struct strings *taken, const struct strings *hidden,
		  struct etc_nodes *nodes, struct error *err);

/* Reads a small regular file that anyone may read. Returns 1, or 0 if the path is anything else. */
int packaged_read(struct pool *pool, const char *path, struct etc_node *node, struct error *err);

enum {
	PACKAGED_MAX_BYTES = 1 << 20
};
