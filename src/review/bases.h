/*
 * What each held change was made against: its base. The task dir is never scanned, so a base is a
 * moment, and the inode that the host had at the path when the change was first noticed. The moment
 * is the last one before the change at which the box is known to have had a fresh view of the task
 * dir. Whatever the host did later, the box may have missed.
 *
 * The file "bases" in the layer holds records that end with a NUL: first the moment for changes
 * that have no record yet, in nanoseconds, then "MOMENT INODE MODE PATH" for each path.
 */
#pragma once

#include "review/trees.h"

/* Stands for the inode of a file that the host has taken from under a change. */
#define BASE_INODE_GONE UINT64_MAX

#define BASES_FILE "bases"

/* Flags in a base's mode. */
enum {
	/* The layer replaces the path whole, so what lies below it shares its moment. */
	BASE_COVERS = 01000000,
	/* The host may have swapped this folder, or one above the path, after the moment. */
	BASE_UNSURE = 02000000,
	/* A folder's mode differs between the two sides, and either may have changed it. */
	BASE_MODE_UNSURE = 04000000,
	/* An apply has worked in this folder, or on a hard link, which moves the change time. */
	BASE_SHAKEN = 010000000,
};

struct base {
	const char *path;
	int64_t since_ns;
	uint64_t inode; /* 0 if the host had nothing there */
	unsigned mode;
};

struct base_list VECTOR(struct base);

struct bases {
	int64_t since_ns;
	struct base_list known; /* a folder comes directly before what is in it */
};

/* What a walk knows about a folder, for the paths in it that have no record. */
struct base_folder {
	int64_t since_ns;
	int64_t changed_ns; /* the host's change time */
	bool is_covered, is_unsure;
};

int bases_read(const struct trees *trees, struct bases *bases, struct error *err);
int bases_write(const struct trees *trees, const struct bases *bases, struct error *err);

/* Adds records, or replaces those of the same paths, and writes the file. */
int bases_amend(const struct trees *trees, struct base_list records, struct error *err);

/* The record for exactly this path, or NULL. */
const struct base *bases_find(const struct bases *bases, const char *path);

/* Where a walk starts: the folder that holds the task dir. */
struct base_folder bases_outside(const struct bases *bases);

/* The base of a path in the folder `above` that has no record. */
struct base bases_infer(const struct base_folder *above, const char *path, const struct stat *host,
			const struct stat *upper);

/* Goes from `above` into the folder that has this base, and that is `host` now. */
struct base_folder bases_enter(const struct base_folder *above, const struct base *base,
			       const struct stat *host);

/* Whether the host's path, which is `host` now, has changed since its base. */
bool bases_is_outdated(const struct base *base, const struct stat *host);

/* A moment that the change time of every later edit, and of no earlier one, is after. */
int64_t bases_now_ns(void);
