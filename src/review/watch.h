/*
 * Looks after the overlay of a running box, from the box daemon. It gives each change its base as
 * soon as the change is made, and lets each call see what the host has done since the last.
 *
 * This code is not confined: it runs around every call, where a worker would cost more than the
 * call. So it never opens a jail's file for its content, nor reads a symlink. Of what a jail
 * controls, it reads only these:
 * - the names in the layer's folders, and the stat data of each;
 * - whether each has the attribute user.overlay.opaque or user.overlay.origin, but not the value;
 * - the name and the flags of each process in the box, from /proc/PID/stat.
 * It writes only the layer's bases, and hard links among the layer's files.
 */
#pragma once

#include "plan/view.h"
#include "policy/policy.h"

/* A host path with a mount on it in the box. The overlay never looks such a path up again. */
struct anchor {
	const char *path;
	ino_t inode;
};

/* Two names of one host file, whose copies in the layer are to become one file again. */
struct link_pair {
	const char *written, *other;
	ino_t written_inode;
	struct stat other_copy;
	struct timespec host_time; /* the host's mtime, which a copy keeps until it is written */
};

struct review_watch {
	const struct policy *policy;
	int overlay_fd;	  /* the context that made the overlay, or -1 if the box has none */
	int root_fd;	  /* the box's root */
	int view_fd;	  /* its task dir, if it holds changes for review; else -1 */
	int inotify_fd;	  /* to be polled; or -1 */
	int64_t since_ns; /* see struct scan */
	bool has_news;	  /* the layer may have paths with no base */
	bool lacks_watch; /* inotify does not cover the whole layer */
	bool is_large;	  /* a scan takes too long for a call to wait for it */
	struct VECTOR(struct anchor) anchors;
	struct pool links_pool;
	struct link_pairs VECTOR(struct link_pair) links;
};

/* Borrows both descriptors. */
void review_watch_begin(struct review_watch *watch, struct pool *pool, const struct policy *policy,
			const struct view *view, int root_fd, int overlay_fd);

/* Reads the inotify events, and brings `has_news` up to date. */
void review_watch_read(struct review_watch *watch);

/* Gives new changes their bases. A failure at worst makes a later apply see more conflicts. */
void review_watch_note(struct review_watch *watch);

/* Whether the host has replaced something that only a restart would let the box see. */
bool review_watch_is_adrift(const struct review_watch *watch);

/* Only while no call runs: records the last calls' changes, and joins their hard links. */
void review_watch_settle(struct review_watch *watch);

/* Only while no call runs: makes the overlay look up each unused file of the host's again. */
void review_watch_refresh(struct review_watch *watch);

/* Call it once the box's processes are gone. */
void review_watch_end(struct review_watch *watch);
