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

/* The parts of `text` between any of the `separators`, copied. Empty parts are left out. */
struct strings text_words(struct pool *pool, const char *text, const char *separators);

/* Whether one of the strings equals `text`. */
bool text_is_listed(const struct strings *list, const char *text);

/* The same for a list that text_compare() has sorted. */
bool text_is_in_sorted(const struct strings *list, const char *text);

/* A copy of `text` with `to` in place of each `from`, which is not empty. */
const char *text_replace(struct pool *pool, const char *text, const char *from, const char *to);

/* The length of the printable UTF-8 character at `start`, or 0. */
size_t text_printable_length(const char *start);

/* The same, but a tab and the bytes of a line's end have the length 1. */
size_t text_harmless_length(const char *start);

/* Valid UTF-8 on one line: control codes and bytes that are not UTF-8 become \xNN. */
const char *text_escape(struct pool *pool, const char *text);

/* One word for a shell: quoted if it needs to be. */
const char *text_shell_quote(struct pool *pool, const char *text);

struct bytes text_bytes(const char *text);

/* Each string with `before` in front of it and the byte `after` behind it. */
struct bytes text_join(struct pool *pool, const struct strings *list, const char *before,
		       char after);

/* The strings in `text`, each of which has a NUL after it. They are not copied. */
struct strings text_split(struct pool *pool, struct bytes text);

/* The strings with `separator` between them. */
const char *text_list(struct pool *pool, const struct strings *list, const char *separator);

/* For sorting a struct strings. */
int text_compare(const void *a, const void *b);
