/*
 * Finds the programs and files that a shell command in git's settings names. A shell command cannot
 * be understood in general, so this is a guess that covers the commands that people write.
 */
#pragma once

#include "git/config.h"

struct named_script {
	const char *path; /* as the command spells it, with the folder of an earlier "cd" */
	/* It stands where a program or an interpreter's script does. Any other word may be data. */
	bool is_certain;
};

struct named_scripts VECTOR(struct named_script);

/* The home folder is filled in everywhere but in `scripts`. */
struct shell_command {
	const char *program;	      /* the first word, or an empty text */
	const char *script;	      /* what that program interprets, or NULL */
	struct named_scripts scripts; /* each word that may be run */
	struct strings files;	      /* each word or option value that looks like a path */
	bool is_compound;	      /* it may start more than one program */
};

struct shell_command scripts_read_command(struct pool *pool, const char *text);

/* The `scripts` of a setting's command. There are none if its value is not a command. */
struct named_scripts scripts_of(struct pool *pool, const struct git_setting *setting);

/* Whether git would run it unasked, so that it matters even while it is missing. */
bool scripts_is_needed(const struct git_setting *setting, const struct named_script *script);

/* Replaces "~" or "$HOME" at the start of a path. */
const char *scripts_fill_in_home(struct pool *pool, const char *word);
