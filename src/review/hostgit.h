/* Git on the host, run only in a git dir of sbxrun's own, with no other configuration. */
#pragma once

#include "base/error.h"
#include "policy/policy.h"

/* A git that no jail of this policy can have written, or NULL. */
const char *hostgit_find(struct pool *pool, const struct policy *policy, struct error *err);

/* Runs it in the git dir `dir_fd`. Returns a file in memory with what it printed. */
int hostgit_run(const char *git, int dir_fd, const char *const *words, int stdin_fd,
		struct error *err);

/* The start of such a file, without line ends at its end. */
const char *hostgit_read_start(struct pool *pool, int fd, size_t size);
