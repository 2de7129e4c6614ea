/*
 * fs.cache: places in the jail whose content lasts between the runs of one task dir.
 *
 * Each first enters the view as a scratch folder, which is what it stays with fs.task = none, and
 * how dataflow analysis sees it. A jail that writes its task dir then gets the stored folder there.
 * Any other gets that below a layer that is dropped.
 *
 * Each cache is a mount of its own. One mount with symlinks into it would start a little sooner,
 * but would give a jail the caches that its policy does not name.
 */
#pragma once

#include "plan/cache_store.h"
#include "plan/overlay.h"

struct cache {
	const struct policy_text *item;
	const char *target;
	const char *key; /* names it in the store, wherever the task dir and the home folder are */
	bool is_in_scratch;
};

struct caches {
	struct VECTOR(struct cache) list;
	struct cache_store store;
};

/* After view_finish(): adds the places to the view. It changes no file. */
int caches_place(struct view *view, struct caches *caches, struct error *err);

/* Once the jail's user is known: puts the stored folders at those places, and locks the store. */
int caches_open(struct view *view, struct caches *caches, const struct ids *ids,
		struct overlay *overlay, struct error *err);
