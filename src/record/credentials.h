/* Recognises credentials in a command line or a message by their form. Pure. */
#pragma once

#include <stdbool.h>

#include "base/pool.h"

/* Whether a variable, header, option or member of this name holds one, as GITHUB_TOKEN does. */
bool credentials_is_name(const char *name, size_t length);

/* Writes "..." for each one. A variable, and a command that is substituted for one, stay. */
const char *credentials_cut(struct pool *pool, const char *text);

/* Cuts the value of an option such as --password from an argument, which no shell will split. */
const char *credentials_cut_argument(struct pool *pool, const char *before, const char *argument);

/*
 * How much of the text may be cut as one secret. It ends at anything that a shell could act on, so
 * that no command can hide from the log behind a credential's form.
 */
size_t credentials_length(const char *text);
