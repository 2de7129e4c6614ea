/* Giving each path that is new in the layer its base. */
#pragma once

#include "review/bases.h"

struct notice {
	int64_t since_ns; /* when the box last had a fresh view, or 0 for the stored moment */
	bool is_start;	  /* a new jail is about to begin */
	int view_fd;	  /* the task dir as a running box sees it, or -1 */
	int inotify_fd;	  /* gets a watch on each folder where a new name would matter; or -1 */

	/* Results. */
	size_t count; /* of all records */
	bool lacks_watch;
	struct strings shared; /* copied from host files that have further hard links */
};

int notice_changes(const struct trees *trees, struct notice *notice, struct error *err);
