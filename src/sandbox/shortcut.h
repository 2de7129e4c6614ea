/*
 * Starting `-- PROGRAM ARG...` as bash -c 'exec -- "$@"' would, without paying for bash. Where bash
 * could make any difference, or the program does not start, the caller runs bash itself.
 */
#pragma once

#include "base/pool.h"

/* The environment that bash would give the program, or NULL if only bash can tell. */
const char *const *shortcut_environment(struct pool *pool, const char *const *environment,
					const char *cwd);
