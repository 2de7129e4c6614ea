/* The JSON report, and getting it to a place that the jail may have been able to write. */
#pragma once

#include "supervisor/result.h"

struct report {
	const char *path;	  /* absolute, or NULL */
	struct strings territory; /* where symlinks are not to be trusted */
	int path_fd;		  /* the file, if it is outside the territory; else -1 */
	int given_fd;		  /* or -1 */
};

/*
 * Checks both destinations (NULL and -1 for none) before anything runs, and clears an old report.
 * After a failure, report_write() still serves the one that works.
 */
int report_open(struct pool *pool, struct report *report, const char *path, int fd,
		struct strings territory, struct error *err);

/* Call it only once nothing in the jail can run. */
int report_write(struct pool *pool, struct report *report, const struct result *result,
		 struct error *err);
