/* Turns the bytes of a profile into its statements. It knows no section or key. Pure. */
#pragma once

#include "base/error.h"
#include "base/pool.h"

enum {
	READER_LINE_MAX = 64 * 1024
};

/* A "[section]" line or a "name = value" line. */
struct statement {
	const char *origin;  /* "FILE:LINE" */
	const char *section; /* "" before the first one */
	const char *name;    /* NULL for a section line */
	const char *value;   /* all that follows the "=", for value_parse() */
};

struct statements VECTOR(struct statement);

/* `data` has a NUL after its `size` bytes. `label` names the file in origins and errors. */
int reader_parse(struct pool *pool, const char *label, const char *data, size_t size,
		 struct statements *statements, struct error *err);
