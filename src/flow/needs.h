/* What a command asks for, going by its words. A wrong guess makes it fail, never leak. Pure. */
#pragma once

#include "flow/syntax.h"
#include "policy/destination.h"

struct needs {
	bool files, input, net, write, env;
	bool input_becomes_arguments;	       /* xargs */
	const struct destination *destination; /* whose `commands` has it, or NULL */
	/* The words that are written to, if they name a protected path: from this one on, or NULL.
	 */
	const struct word *written;
	const struct word *output; /* as in struct grant */
	size_t output_skip;
	const struct word *second_output;
};

/* Before what "with" changes. */
struct needs needs_of(const struct destinations *destinations, const struct word *words);
