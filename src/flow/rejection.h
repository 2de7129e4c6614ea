/* Why a program is rejected, as text and as JSON. It quotes the program, but never a value. */
#pragma once

#include <jansson.h>

#include "flow/label.h"
#include "flow/syntax.h"

struct rejection {
	const char *code; /* as sbxrun-flow(7) lists them; NULL while nothing is rejected */
	struct span span;
	const char *sink; /* for a syntax error, what is wrong */
	const char *hint;
	const char *dest; /* the destination's name, or NULL */
	struct tainted_input {
		const char *kind; /* args, stdin, files, control, data or path; NULL for none */
		const char *name; /* such as "argument 1" */
		struct label label;
	} input;
};

struct position {
	uint32_t at;
	unsigned line, column;
};

#define POSITION_FIRST ((struct position){ 0, 1, 1 })

/* The line and column of an offset, counted on from an earlier position. */
struct position rejection_locate(struct bytes text, struct position from, uint32_t at);

/* The start of a span's text, on one line and escaped. */
const char *rejection_quote(struct pool *pool, struct bytes text, struct span span);

/* The error message, without its first line. */
const char *rejection_describe(struct pool *pool, struct bytes text,
			       const struct rejection *rejection);

/* The verdict. That of an accepted program has the same members, most of them null. */
json_t *rejection_json(struct pool *pool, struct bytes text, const struct rejection *rejection);
