/* Strings, and making untrusted ones safe to show. */
#pragma once

#include <stdbool.h>
#include <string.h>

#include "base/pool.h"

static inline bool text_equal(const char *a, const char *b)
{
	return strcmp(a, b) == 0;
}

static inline bool text_starts(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_ends(const char *text, const char *suffix);

/* Whether `word` is one of the words of `list`, which white space separates. */
bool text_has_word(const char *list, const char *word);

/* Valid UTF-8 on one line: control codes and bytes that are not UTF-8 become \xNN. */
const char *text_escape(struct pool *pool, const char *text);

/* One word for a shell: quoted if it needs to be. */
const char *text_shell_quote(struct pool *pool, const char *text);
