/*
 * Looks after the overlay of a running box, from its supervisor. It gives each change its base as
 * soon as the change is made, and it lets each call see what the host has done since the last.
 */
#pragma once

#include "plan/view.h"
#include "review/links.h"

/* A host path that a mount in the box stands on, and which the overlay so never looks up again. */
struct anchor {
	const char *path;
	ino_t inode;
};

struct review_watch {
	const struct policy *policy;
	int overlay_fd;	  /* the context that made the overlay, or -1 if the box has none */
	int root_fd;	  /* the box's root */
	int view_fd;	  /* its task dir, if it holds changes for review; else -1 */
	int inotify_fd;	  /* to be polled; or -1 */
	int64_t since_ns; /* see struct notice */
	bool has_news;	  /* the layer may have paths with no base */
	bool lacks_watch; /* and inotify may not tell of them */
	bool is_large;	  /* so no call waits for the notes */
	struct VECTOR(struct anchor) anchors;
	struct pool links_pool;
	struct link_pairs links;
};

/* Borrows both descriptors. */
void review_watch_begin(struct review_watch *watch, struct pool *pool, const struct policy *policy,
			const struct view *view, int root_fd, int overlay_fd);

/* Brings `has_news` up to date. */
void review_watch_read(struct review_watch *watch);

/* Gives new changes their bases. A failure at worst makes a later apply see more conflicts. */
void review_watch_note(struct review_watch *watch);

/* Whether the host has replaced something that only a restart would let the box see. */
bool review_watch_is_adrift(const struct review_watch *watch);

/* The next two are for when no call runs. This one finishes the notes on those that have ended. */
void review_watch_settle(struct review_watch *watch);

/* Makes the overlay forget what it knows of the host's files, unless a process is using them. */
void review_watch_refresh(struct review_watch *watch);

/* Once the box's processes are gone. */
void review_watch_end(struct review_watch *watch);
