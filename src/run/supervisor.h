/* The supervisor: runs one call in a new jail, from outside it. */
#pragma once

#include "record/audit.h"
#include "record/report.h"
#include "sandbox/monitor.h"
#include "stdio/output.h"

struct request {
	const struct policy *policy;
	enum call_style style;
	const char *const *words; /* ends with NULL */
	const char *cgroup_dir;	  /* or NULL */
	struct report *report;
	const struct audit *audit; /* or NULL */
	const char *box;	   /* its name, or NULL */
	bool quiet, hides_denials;
	/* For flow.mode = required. A program from a file can hold a NUL, so it is here too. */
	plan_interpreter *interpret;
	struct bytes program;
	struct trace *trace;
};

/* Writes the report, prints what there is to say, and returns the exit status. */
int supervisor_run(struct pool *pool, const struct request *request);

/* The same ending for a run that never starts. Uses only the report, the audit log and the box. */
int supervisor_conclude(struct pool *pool, const struct request *request, struct result *result);
int supervisor_refuse(struct pool *pool, const struct request *request, const struct error *err);

/* The same ending after a run, whose output may still wait for its reader. */
int supervisor_deliver(struct pool *pool, const struct request *request, struct result *result,
		       struct output *output);
