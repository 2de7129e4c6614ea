/*
 * Runs one of git's filters on one file, in a new jail. The filter reads hostile bytes, so that
 * jail has no network and can write nothing on the host. It sees the real git dir and the home
 * folder, where keys are kept, and nothing that the job can write: in particular no work tree.
 */
#pragma once

#include "git/run.h"
#include "plan/plan.h"

struct filter_run {
	const struct plan *plan; /* of the job's jail */
	const char *cgroup_dir;	 /* or NULL */
	const struct git_program *git;
	const struct filter_repo *repo;
	const struct git_driver *driver;
	bool is_smudge;
	const char *path;
	struct bytes input;
};

/* The job may see an error, so it never quotes the filter's command or messages. */
int filter_jail_run(struct pool *pool, const struct filter_run *run, struct bytes *result,
		    struct error *err);
