/* Git LFS. It holds no key, so it runs in the jail itself, over the git dir that the jail sees. */
#pragma once

#include "base/error.h"
#include "git/driver.h"

/* Whether the driver only runs git-lfs. */
bool lfs_is_driver(struct pool *pool, const struct git_driver *driver);

/* One of its commands, made to work where the git dir is read-only too. */
const char *lfs_wrap_command(struct pool *pool, const char *command);

/* The folder that holds "objects", given the value of lfs.storage or NULL. */
const char *lfs_store(struct pool *pool, const char *common_dir, const char *setting);

/*
 * Copies to `host_store` each object that it lacks from the git dir `box_git_fd`, which a jail has
 * written. An object whose content does not have the hash that it is named after is an error.
 */
int lfs_import(struct pool *pool, int box_git_fd, const char *host_store, struct error *err);
