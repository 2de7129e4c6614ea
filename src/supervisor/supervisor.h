/* The supervisor: runs one call in a new jail, from outside it. */
#pragma once

#include "jail/call.h"
#include "supervisor/report.h"

struct request {
	const struct policy *policy;
	enum call_style style;
	const char *const *words; /* ends with NULL */
	const char *cgroup_dir;	  /* or NULL */
	struct report *report;
	bool quiet;
	struct trace *trace;
};

/* Writes the report, prints what there is to say, and returns the exit status. */
int supervisor_run(struct pool *pool, const struct request *request);

/* The same ending for a run that is refused before it has a policy. */
int supervisor_refuse(struct pool *pool, struct report *report, const struct error *err);
