/* The subcommands. Each takes the arguments after its name and returns the exit status. */
#pragma once

#include <jansson.h>

#include "cli/options.h"
#include "run/supervisor.h"

struct subcommand {
	const char *name;
	int (*run)(struct pool *pool, char *const *args);
	const char *verbs;	     /* with spaces between, or NULL */
	const char *operands, *help; /* NULL for one that only sbxrun starts, in a jail */
};

/* Ends with a row whose name is NULL. */
extern const struct subcommand subcommands[];

int run_main(struct pool *pool, char *const *args);
int explain_main(struct pool *pool, char *const *args);
int box_main(struct pool *pool, char *const *args);
int fetch_main(struct pool *pool, char *const *args);
int flow_main(struct pool *pool, char *const *args);
int git_filter_main(struct pool *pool, char *const *args);
int guard_main(struct pool *pool, char *const *args);
int view_main(struct pool *pool, char *const *args);
int create_main(struct pool *pool, char *const *args);
int edit_main(struct pool *pool, char *const *args);
int files_main(struct pool *pool, char *const *args);
int mcp_main(struct pool *pool, char *const *args);
int doctor_main(struct pool *pool, char *const *args);
int selftest_main(struct pool *pool, char *const *args);
int selftest_probe_main(struct pool *pool, char *const *args);

enum {
	COMMAND_GO_ON = -1
};

/*
 * Reads the options and, unless `policy` is NULL, composes it. Returns COMMAND_GO_ON, or the exit
 * status after a refusal, --help or --version.
 */
int command_begin(struct pool *pool, char *const *args, unsigned accept, struct options *options,
		  struct policy *policy);

/* The policy that a call with these options would have. It makes and changes no box. */
int command_preview(struct pool *pool, const struct options *options, struct policy *policy,
		    struct error *err);

/*
 * Runs the request's command where the options say: in a new jail, a box, or the jail around this
 * process. If `mistake` is not NULL, it runs nothing and reports that as a refusal.
 */
int run_request(struct pool *pool, const struct options *options, struct request request,
		const struct error *mistake);

/* Each key with its values and their origins. NULL without memory. */
json_t *explain_keys(struct pool *pool, const struct policy *policy);

/* --help and --version. They return the exit status. */
int help_print(struct pool *pool);
int help_print_version(void);

/* Prints "sbxrun: TEXT", escaped, on stderr. Returns EXIT_REFUSED. */
int command_refuse(struct pool *pool, const struct error *err);

/* Flushes stdout. Returns the exit status: 0, or EXIT_REFUSED with a message if output was lost. */
int command_finish_output(void);

/* The same after printing a value, which it frees. NULL is reported as a lack of memory. */
int command_print_json(struct pool *pool, json_t *value);
