/* The syntax of what follows "=" in a profile or in --set: commas, quotes and comments. Pure. */
#pragma once

#include "base/error.h"
#include "base/pool.h"

#define WORD_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

struct value_item {
	const char *text; /* without its quotes and the space around it */
	bool quoted;
};

struct value {
	struct value_items VECTOR(struct value_item) items; /* empty unquoted ones are left out */
	bool has_comment;
};

/* Blanks are spaces, tabs and the no-break spaces that come with text pasted from a page. */
const char *value_skip_blanks(const char *text);

/* How many of the first `length` bytes are left without the blanks at their end. */
size_t value_trimmed_length(const char *text, size_t length);

/* Commas separate items only if `is_list`. */
int value_parse(struct pool *pool, const char *text, bool is_list, struct value *value,
		struct error *err);

/* A copy with ASCII letters in lower case. */
const char *value_lower(struct pool *pool, const char *text);

/* `text`, in quotes if value_parse() would not read it back as one ordinary item. */
const char *value_quote(struct pool *pool, const char *text);
