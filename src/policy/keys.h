/* The table of keys, and finding a key in it. See key.h for what a row means. */
#pragma once

#include "policy/key.h"

/* The keys of a section are adjacent. Ends with a row whose name is NULL. */
extern const struct key key_table[];
extern const size_t key_count;

/* By its full name, in any letter case, with any word for a NAME in it. NULL if there is none. */
const struct key *key_find(const char *name);

/* Like key_find(), but an unknown name is an error that names the nearest known one. */
const struct key *key_require(const char *name, struct error *err);

/*
 * The key that `flag` sets, or NULL. Two keys can share a flag, as in --env NAME and --env
 * NAME=VALUE: a `value` with a "=" is then for the second. `value` may be NULL.
 */
const struct key *key_find_flag(const char *flag, const char *value);

/* Whether `name` starts as the key's does, up to and with its first dot, in any letter case. */
bool key_starts_alike(const struct key *key, const char *name);
