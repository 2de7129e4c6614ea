/* The subcommands. Each takes the arguments after its name and returns the exit status. */
#pragma once

#include "base/error.h"
#include "base/pool.h"

int run_main(struct pool *pool, char *const *args);
int explain_main(struct pool *pool, char *const *args);

/* What run_main() is inside a jail. */
int inside_main(struct pool *pool, char *const *args);

/* --help and --version. They return the exit status. */
int help_print(struct pool *pool);
int help_print_version(void);

/* Prints "sbxrun: TEXT", escaped, on stderr. Returns EXIT_REFUSED. */
int command_refuse(struct pool *pool, const struct error *err);

/* Flushes stdout. Returns the exit status: 0, or EXIT_REFUSED with a message if output was lost. */
int command_finish_output(void);
