/* Looking things up as a shell does. */
#pragma once

/* The value of a variable in a list of NAME=VALUE strings that ends with NULL; or NULL. */
const char *search_variable(const char *const *variables, const char *name);

/*
 * Looks for a program in this process's own view, and writes its path to `found` (PATH_MAX bytes).
 * Returns 0, or ENOENT, or the errno of a match that cannot run.
 */
int search_program(const char *search_path, const char *name, char *found);
