/* Filter drivers: the commands that git's settings give for `filter=NAME` in .gitattributes. */
#pragma once

#include "git/config.h"

enum driver_command {
	DRIVER_CLEAN,
	DRIVER_SMUDGE,
	DRIVER_PROCESS,
	DRIVER_COMMANDS
};

struct git_driver {
	const char *name;
	const char *commands[DRIVER_COMMANDS]; /* for the shell; NULL where there is none */
};

struct git_drivers VECTOR(struct git_driver);

/* The drivers that have a command. */
struct git_drivers driver_list(struct pool *pool, const struct git_settings *settings);

const struct git_driver *driver_find(const struct git_drivers *drivers, const char *name);

/* Adds the settings that give git this driver, and make git fail if it cannot run. */
void driver_add_required(struct pool *pool, struct git_settings *settings,
			 const struct git_driver *driver);

/* Whether each of its commands only starts the program of that name. */
bool driver_is_program(struct pool *pool, const struct git_driver *driver, const char *program);

/* A clean or smudge command as git hands it to the shell: with the path in place of %f. */
const char *driver_expand(struct pool *pool, const char *command, const char *path);
