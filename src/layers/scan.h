/* Walks a layer, and records a base (bases.h) for each path in it that has none yet. */
#pragma once

#include "layers/bases.h"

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

int scan_layer(const struct trees *trees, struct scan *scan, struct error *err);
