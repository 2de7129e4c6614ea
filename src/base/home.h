/* Who the caller is. */
#pragma once

#include "base/pool.h"

/*
 * $HOME if it is absolute, else the password database's; NULL if neither has one. If the database
 * gives no answer, the process ends with EXIT_REFUSED.
 */
const char *home_dir(struct pool *pool);

/* $variable if it is absolute, else `fallback` below the home folder; NULL without a home. */
const char *home_xdg_dir(struct pool *pool, const char *variable, const char *fallback);

/* Where sbxrun keeps the caller's state; NULL without a home. */
const char *home_state_dir(struct pool *pool);

/*
 * Makes a folder for the caller, with those above it. Root must not leave one of its own in another
 * user's home, and gets EACCES there. Returns 0, or -1 with errno.
 */
int home_make_dir(struct pool *pool, const char *dir);

/* The same for what only saves time. A missing home, such as /nonexistent, is meant to be so. */
int home_make_cache_dir(struct pool *pool, const char *dir);
