/*
 * Runs a job on a box's layer in a confined worker (layers/worker.h). What the worker needs and may
 * not do itself, it asks of its parent, the broker, over a socket. The broker has the caller's
 * rights, and distrusts every request.
 */
#pragma once

#include "git/ignored.h"
#include "layers/trees.h"
#include "layers/worker.h"

struct job {
	const struct policy *policy;
	int (*run)(struct job *job, struct error *err); /* in the worker */
	const void *request;				/* for `run` */
	int out_fd;					/* a file for its output, or 0 */
	uint64_t count;					/* set by `run`, and passed back */

	/* What the worker may do, besides reading the layer and the task dir. */
	bool writes_layer, writes_task_dir, sets_attributes, runs_git;

	/* Set only for an apply. See struct apply_request. */
	int (*before_writing)(void *context, struct error *err);
	void *context;

	/* Set for `run`. */
	struct trees trees;
	const atomic_bool *is_cancelled;
	int socket_fd;
	struct git_program git; /* with `runs_git` */
	struct git_folder task; /* likewise; all zero if the task dir is in no work tree */
};

int broker_run(struct job *job, struct error *err);

/* The rest is for the worker. Paths are relative to the task dir. */

enum broker_request {
	/* aside_list_autorun() for a list of work trees. It needs the user's git settings. */
	BROKER_LIST_AUTORUN,
	/*
	 * git_find_ignored(), which needs those too. The first path is the work tree, and the
	 * others are relative to that. The answer has those that are ignored, sorted.
	 */
	BROKER_LIST_IGNORED,
	BROKER_COPY_ATTRIBUTES,
	BROKER_BEFORE_WRITING,
};

/* Makes one of the two requests for a list. */
int broker_list(const struct job *job, enum broker_request request, const struct strings *question,
		struct strings *list, struct error *err);

/* The two callbacks of a struct apply, whose context is the job. */
int broker_copy_attributes(const void *job, int old_fd, int new_fd);
int broker_before_writing(const void *job, struct error *err);
