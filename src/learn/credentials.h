/* Guesses at what holds a credential. A wrong yes only leaves a line for the user to decide on. */
#pragma once

#include "base/path.h"

/* By its name alone. */
bool credentials_in_name(const char *path);

/*
 * Why a host path should not be granted unread, or NULL. It goes by names, modes and contents, also
 * of all that is in a folder. Each file that it looks at takes one from `budget`.
 */
const char *credentials_in_path(struct pool *pool, const char *path, size_t *budget);

bool credentials_in_variable(const char *name, const char *value);
