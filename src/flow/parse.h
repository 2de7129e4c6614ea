/* The parser: from a program's text to its tree, or to a syntax rejection. Pure. */
#pragma once

#include "flow/rejection.h"

/* Returns whether the text is in the grammar of sbxrun-flow(7). The program points into it. */
bool parse_program(struct pool *pool, struct bytes text, struct program *program,
		   struct rejection *rejection);
