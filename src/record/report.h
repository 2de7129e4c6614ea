/* The JSON report, which is written after a run, at a path that a jail may have tampered with. */
#pragma once

#include <jansson.h>

#include "record/result.h"

/* A flag for json_dumps(), so that dollars are printed without binary rounding noise. */
#define REPORT_NUMBERS JSON_REAL_PRECISION(15)

struct report {
	const char *path; /* absolute, or NULL for no file */
	int file_fd;	  /* or -1 if the file is made only at the end */
	bool is_own;	  /* sbxrun opened it by name, and may truncate it */
	int given_fd;	  /* or -1 */
};

/* Where a jail may have planted a symlink, a hard link or a FIFO for sbxrun to write to. */
struct report_threat {
	struct strings territory;    /* the folders that jails can write */
	const struct policy *policy; /* of the jail that is about to run, or NULL */
	bool is_partial;	     /* the policy was not read whole, so jails may write more */
};

/*
 * Checks both destinations (NULL and -1 for none) before anything runs, and clears an old report.
 * After a failure, report_write() still serves the one that works.
 */
int report_open(struct pool *pool, struct report *report, const char *path, int fd,
		const struct report_threat *threat, struct error *err);

/* The paths of the report's destinations that the jail could write, however they were given. */
struct strings report_list_exposed(struct pool *pool, const struct report *report,
				   const struct policy *policy);

/* The report as a value, which the caller frees; NULL without memory. */
json_t *report_json(struct pool *pool, const struct result *result);

/* Two of its fields alone. The caller frees the denials, which are NULL without memory. */
const char *report_outcome(const struct result *result);
json_t *report_denials(const struct result *result);

/* Writes `text` to `fd`, which it must not keep. Returns 0, or -1 with errno. */
typedef int report_writer(void *context, int fd, const char *text);

/* Passes the report to `writer` once for each destination. Nothing in the jail may still run. */
int report_write(struct pool *pool, struct report *report, const struct result *result,
		 report_writer *writer, void *context, struct error *err);
