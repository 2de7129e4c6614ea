/* The syntax of what follows "=" in a profile or in --set: commas, quotes and comments. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "base/pool.h"

struct value_item {
	const char *text; /* without its quotes and the space around it */
	bool quoted;
};

struct value {
	struct value_items VECTOR(struct value_item) items; /* empty unquoted ones are left out */
	bool has_comment;
};

/* Commas separate items only if `is_list`. */
int value_parse(struct pool *pool, const char *text, bool is_list, struct value *value,
		struct error *err);

/* `text`, in quotes if value_parse() would not read it back as one ordinary item. */
const char *value_quote(struct pool *pool, const char *text);
