/*
 * A worker: a child process that is confined (confine.h), calls one function and ends. It has its
 * parent's stderr, and no other descriptor of its parent's but those that it is given.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>
#include <sys/types.h>

#include "layers/confine.h"

/* The only memory that both processes can write. The parent trusts nothing in it. */
struct worker_shared {
	atomic_bool is_cancelled; /* set by the parent */
	uint64_t count;		  /* a result, if the function has one */
	struct error error;
};

struct worker {
	int (*run)(void *context, struct worker_shared *shared);
	void *context;
	struct confinement confinement;
	int fds[2]; /* the descriptors that it is given; 0 for none */

	/* Set by worker_start(). */
	pid_t pid;
	struct worker_shared *shared;
};

int worker_start(struct worker *worker, struct error *err);

/* Waits for the worker's end, and fails if its function did. `count` may be NULL. */
int worker_wait(struct worker *worker, uint64_t *count, struct error *err);

/* Has a worker remove a folder that holds a jail's files. `path` must have no symlink in it. */
int worker_remove_folder(const char *path, struct error *err);
