/*
 * The jobs that read a box's layer. Each runs in a confined worker (layers/worker.h) that review.c
 * starts. Their results are in `shared`: an error, and for some a count.
 */
#pragma once

#include "layers/trees.h"
#include "layers/worker.h"
#include "review/broker.h"
#include "review/patch.h"

struct job {
	int (*run)(struct job *job, struct worker_shared *shared);

	/* What the worker may do, besides reading the layer and the task dir. */
	bool writes_layer, writes_task_dir, sets_attributes, runs_git;

	int out_fd;		   /* a file for its output, or 0 */
	struct patch_request diff; /* for job_diff() */
	struct strings paths;	   /* for job_check() and job_apply() */
	bool overwrites;	   /* likewise */

	struct broker broker;
	struct trees trees; /* opened by job_main() */
};

/* The worker's function, whose context is a struct job. It opens the trees and calls `run`. */
int job_main(void *context, struct worker_shared *shared);

/* Makes the layer ready for a jail to mount, and records the time from which that jail sees it. */
int job_prepare(struct job *job, struct worker_shared *shared);

/* Counts the changes. */
int job_count(struct job *job, struct worker_shared *shared);

/*
 * Writes the parts of a struct held_files to `out_fd`, and rewinds that. Each record is one of
 * these letters, a path or a line of the fingerprint, and a NUL.
 */
enum {
	LISTED_CHANGED = 'c',
	LISTED_WRITTEN = 'w',
	LISTED_FINGERPRINT = 'f',
};
int job_list(struct job *job, struct worker_shared *shared);

/* These run patch_show() and patch_convert_shown() on the changes. */
int job_diff(struct job *job, struct worker_shared *shared);
int job_convert_shown(struct job *job, struct worker_shared *shared);

/* Fails if job_apply() would be refused. */
int job_check(struct job *job, struct worker_shared *shared);

/* Writes the changes to the task dir, and counts those that it wrote. */
int job_apply(struct job *job, struct worker_shared *shared);

/* Finishes an apply that had written everything, and was cut off as it emptied the layer. */
int job_clear_layer(struct job *job, struct worker_shared *shared);

/* Removes the stages of an apply that was cut off, and counts them. */
int job_clear_stages(struct job *job, struct worker_shared *shared);
