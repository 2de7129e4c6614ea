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
