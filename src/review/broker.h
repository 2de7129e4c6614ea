/*
 * The few things that a confined worker (jobs.h) needs and may not do itself. It asks its parent,
 * the broker, over a socket. The broker has the caller's rights, and distrusts every request.
 */
#pragma once

#include "git/ignored.h"
#include "policy/policy.h"

/* Filled in before the worker is forked, so both processes have it. */
struct broker {
	const struct policy *policy;
	int worker_fd; /* the worker's end of the socket */

	/* Only for a patch. `task` is NULL if the task dir is in no work tree. */
	const struct git_program *git;
	const struct git_folder *task;

	/* Only for an apply. See struct apply_request. */
	int (*before_writing)(void *context, struct error *err);
	void *context;
};

/* In the broker: answers one request. Returns false once the worker has gone, or on a bad one. */
bool broker_serve(const struct broker *broker, int socket_fd);

/* The rest is for the worker. Paths are relative to the task dir. */

/* aside_list_autorun(), which needs all of the user's git settings. */
int broker_list_autorun(const struct broker *broker, struct pool *pool,
			const struct strings *work_trees, struct strings *paths, struct error *err);

/*
 * git_find_ignored(), which needs those too. The first of `paths` is the work tree, and the others
 * are relative to that. `ignored` gets those that are ignored, sorted.
 */
int broker_list_ignored(const struct broker *broker, struct pool *pool, const struct strings *paths,
			struct strings *ignored, struct error *err);

/* The two callbacks of a struct apply, whose context is the struct broker. */
int broker_copy_attributes(const void *broker, int old_fd, int new_fd);
int broker_before_writing(const void *broker, struct error *err);
