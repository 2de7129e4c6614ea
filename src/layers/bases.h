/*
 * The base of a change: the state of the host's path that the jail made the change against. If the
 * host's path has moved on from its base, the change is a conflict.
 *
 * The task dir is never scanned or copied, so a base has no content. It has the inode and mode that
 * the host had at the path when the change was first seen by a scan, and a time: the last one
 * before the change at which the jail had an up-to-date view of the task dir. The jail may have
 * missed whatever the host did after that time.
 *
 * BASES_FILE in the layer holds records that each end with a NUL. The first is the time, in
 * nanoseconds, for changes that have no record yet. Each of the others is "TIME INODE MODE PATH".
 */
#pragma once

#include "layers/trees.h"

/* In place of an inode: the host removed the file before the change was first seen. */
#define BASE_INODE_GONE UINT64_MAX

#define BASES_FILE "bases"

/* Flags in a base's mode. */
enum {
	/* The layer hides all that the host has at this path, so all below it has the same time. */
	BASE_REPLACED = 01000000,
	/* After the base's time, the host may have swapped this folder or one above this path. */
	BASE_UNSURE = 02000000,
	/* A folder's mode differs between the two sides, and either may have changed it. */
	BASE_MODE_UNSURE = 04000000,
	/* An apply has moved the host's ctime, by work in this folder or on another hard link. */
	BASE_CTIME_MOVED = 010000000,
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

/* What a walk knows about a folder. The paths in it that have no record get their base from it. */
struct base_folder {
	int64_t since_ns;
	int64_t changed_ns; /* the ctime of the host's folder */
	bool is_replaced, is_unsure;
};

/* A path that a walk has yet to visit. */
struct pending {
	const char *path;
	struct base_folder above;
	bool is_displaced; /* the host has swapped its folder since that got its base */
	bool hides_host;   /* the layer replaces a folder above it, and hides the host's */
};

struct scan {
	int64_t since_ns; /* when the jail last had a fresh view; 0 for the stored time */
	bool is_start;	  /* a new jail is about to mount the layer */
	int view_fd;	  /* the task dir as a running jail sees it, or -1 */
	int inotify_fd;	  /* gets a watch on each folder where new names matter; or -1 */

	/* Results. */
	size_t count;	       /* of all records */
	bool lacks_watch;      /* some folder could not be watched */
	struct strings linked; /* new copies of host files that have more than one hard link */
};

/* Walks the layer, and records a base for each path in it that has none yet. */
int bases_scan(const struct trees *trees, struct scan *scan, struct error *err);

int bases_read(const struct trees *trees, struct bases *bases, struct error *err);

/* Adds records, or replaces those of the same paths, and writes the file. */
int bases_amend(const struct trees *trees, struct base_list records, struct error *err);

/* The record for exactly this path, or NULL. */
const struct base *bases_find(const struct bases *bases, const char *path);

/* Where a walk starts: at the task dir. */
struct pending bases_start(const struct bases *bases);

/* The base of a path in the folder `above` that has no record. */
struct base bases_infer(const struct base_folder *above, const char *path, const struct stat *host,
			const struct stat *upper);

/* Goes from `above` into the folder that has this base, and that is `host` now. */
struct base_folder bases_enter(const struct base_folder *above, const struct base *base,
			       const struct stat *host);

/* Whether the host's path, which is `host` now, has changed since its base. */
bool bases_is_outdated(const struct base *base, const struct stat *host);

/* Returns a time such that every later edit gets a greater ctime, and no earlier edit has one. */
int64_t bases_now_ns(void);
