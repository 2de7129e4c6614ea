/* What a command asks for, going by its words. A wrong guess makes it fail, never leak. Pure. */
#pragma once

#include "flow/syntax.h"
#include "policy/destination.h"

struct needs {
	bool files, input, net, write, env;
	bool input_becomes_arguments;	       /* xargs */
	const struct destination *destination; /* the one that lists this command, or NULL */
	const struct word *written; /* it may write to this word and those after it; or NULL */
	const struct word *output;  /* as in struct grant */
	size_t output_skip;
	const struct word *second_output;
};

/* The caller applies the rights that "with" adds or takes away. */
struct needs needs_of(const struct destinations *destinations, const struct word *words);
