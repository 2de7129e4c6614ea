/* Why a program is rejected, and telling it. It holds only the program's own text, never a value.
 */
#pragma once

#include <jansson.h>

#include "flow/label.h"
#include "flow/syntax.h"

struct rejection {
	const char
		*code; /* syntax, net, env, write, path, host or exec; NULL while there is none */
	struct span span;
	const char *sink;  /* for a syntax error, what is wrong */
	const char *dest;  /* the destination's name, or NULL */
	const char *input; /* args, stdin, files, control, data or path; or NULL */
	const char *value; /* the same for a reader: "argument 1" */
	struct label label;
	const char *hint;
};

struct position {
	unsigned line, column;
};

/* Finds positions quickly if they are asked for in order. Zero-initialised starts at the top. */
struct cursor {
	uint32_t at, line_start;
	unsigned feeds;
};

struct position rejection_locate(struct bytes text, struct cursor *cursor, uint32_t at);

/* The start of a span's text, on one line and escaped. */
const char *rejection_quote(struct pool *pool, struct bytes text, struct span span);

/* The lines that follow the first of the message. */
const char *rejection_describe(struct pool *pool, struct bytes text,
			       const struct rejection *rejection);

/* With no code, the same members for a program that is accepted. */
json_t *rejection_json(struct pool *pool, struct bytes text, const struct rejection *rejection);
