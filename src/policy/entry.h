/* Checks one value of a key, as far as that needs no file system, and gives its stored form. */
#pragma once

#include "base/error.h"
#include "policy/keys.h"

/* For the keys that a struct policy_number holds. */
int entry_parse_number(const struct key *key, const char *text, uint64_t *value, struct error *err);

/*
 * For the other keys. Rewrites entry->text and sets entry->optional. The text becomes NULL for an
 * optional path in the home folder of a caller who has none.
 */
int entry_parse_text(struct pool *pool, const struct key *key, struct policy_text *entry,
		     struct error *err);

/* Replaces a leading "~" with the home folder. The error's code is ENOENT if there is none. */
int entry_expand_home(struct pool *pool, const char **path, struct error *err);
