/* Filter drivers: the commands that git's settings give for `filter=NAME` in .gitattributes. */
#pragma once

#include "git/config.h"

struct git_driver {
	const char *name;
	const char *clean, *smudge, *process; /* shell commands; NULL if there is none */
};

struct git_drivers VECTOR(struct git_driver);

/* The drivers that have a command. */
struct git_drivers driver_list(struct pool *pool, const struct git_settings *settings);

const struct git_driver *driver_find(const struct git_drivers *drivers, const char *name);

/* Its commands, in one list. */
struct strings driver_commands(struct pool *pool, const struct git_driver *driver);

/* Whether each of its commands only starts the program of that name. */
bool driver_is_program(struct pool *pool, const struct git_driver *driver, const char *program);

/* A clean or smudge command as git hands it to the shell: with the path in place of %f. */
const char *driver_expand(struct pool *pool, const char *command, const char *path);

/*
 * What a command seems to name. A shell command cannot be understood in general, so these are
 * guesses: they may choose where a filter runs, but no protection may rest on them.
 */
struct driver_names {
	const char *program;  /* the first word */
	const char *script;   /* what that interprets, or NULL */
	struct strings files; /* each word that looks like a path, with the home folder filled in */
	bool is_compound;     /* it may start more than one program */
};

struct driver_names driver_read_command(struct pool *pool, const char *command);
