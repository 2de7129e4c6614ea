/*
 * What each held change was made against. The task dir is never scanned, so a base is a moment: the
 * start of the jail that first changed the path. Whatever the host did later, that jail may have
 * missed.
 *
 * The file "bases" in the layer holds records that end with a NUL: first that moment for the latest
 * jail, in nanoseconds, then "MOMENT INODE MODE PATH" with what the host had when it was noted.
 */
#pragma once

#include "review/trees.h"

#define BASES_FILE "bases"

struct base {
	const char *path;
	int64_t since_ns;
	uint64_t inode; /* 0 if the host had nothing there */
	unsigned mode;
};

struct bases {
	int64_t since_ns;
	struct VECTOR(struct base) known; /* sorted by path */
};

int bases_read(const struct trees *trees, struct bases *bases, struct error *err);

/* Adds the paths that are new in the layer. With `is_start`, a new jail is about to begin. */
int bases_update(const struct trees *trees, bool is_start, struct error *err);

/* The record for exactly this path, or NULL. */
const struct base *bases_find(const struct bases *bases, const char *path);

/* The moment for any path: its own, or that of a folder above it that the layer replaces whole. */
int64_t bases_since_ns(const struct bases *bases, const char *path);

/* A moment that the change time of every later edit, and of no earlier one, is after. */
int64_t bases_now_ns(void);
