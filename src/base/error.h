/* Errors are values: a function returns -1 and fills one, naming the action and its object. */
#pragma once

#include <stdbool.h>

enum {
	EXIT_LIMIT = 124,
	EXIT_REFUSED = 125,
	EXIT_NOT_EXECUTABLE = 126,
	EXIT_NOT_FOUND = 127
};

struct error {
	int code;	 /* the errno behind it, or 0 */
	bool is_refusal; /* set-up met bad input, and did not itself fail */
	char step[32];	 /* the set-up step that failed, or empty */
	char text[1024];
};

/* For a call whose error nobody will read. */
#define ERROR_IGNORED (&(struct error){ 0 })

/* Replaces the error. A non-zero code adds ": " and its strerror text. */
__attribute__((format(printf, 3, 4))) void error_format(struct error *err, int code,
							const char *format, ...);

/* Puts "CONTEXT: " in front of the text. */
__attribute__((format(printf, 2, 3))) void error_add_context(struct error *err, const char *format,
							     ...);

/* Puts "; FIX" after the text. */
__attribute__((format(printf, 2, 3))) void error_add_fix(struct error *err, const char *format,
							 ...);

/* The same three as expressions worth -1, which static analysis can see through. */
#define error_set(...) (error_format(__VA_ARGS__), -1)
#define error_prefix(...) (error_add_context(__VA_ARGS__), -1)
#define error_fix(...) (error_add_fix(__VA_ARGS__), -1)

/* Marks the error as a refusal. Returns -1. */
static inline int error_refuse(struct error *err)
{
	err->is_refusal = true;
	return -1;
}

/* Records the innermost failed step and names it in the text. Returns -1. */
int error_in_step(struct error *err, const char *step);

/* Makes an error that another process sent safe to use as strings. */
void error_sanitize(struct error *err);
