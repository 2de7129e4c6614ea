/* Git LFS. It holds no key, so it runs in the jail itself, over the git dir that the jail sees. */
#pragma once

#include "base/error.h"
#include "base/pool.h"

/* A filter command of git-lfs, made to work where the git dir is read-only too. */
const char *lfs_wrap_command(struct pool *pool, const char *command);

/*
 * Copies each object that the host lacks from the git dir `box_git_fd`, which a jail has written.
 * `storage` is the host's lfs.storage, or NULL. An object that does not match its hash is an error.
 */
int lfs_import(struct pool *pool, int box_git_fd, const char *common_dir, const char *storage,
	       struct error *err);
