/* Finds the scripts that a setting makes git run. */
#pragma once

#include "git/config.h"

struct named_script {
	const char *path; /* as the command spells it */
	/* It stands where a program or an interpreter's script does. Any other word may be data. */
	bool is_certain;
};

struct named_scripts VECTOR(struct named_script);

/* The words of the setting's command that may be files. None if its value is not a command. */
struct named_scripts scripts_of(struct pool *pool, const struct git_setting *setting);

/* Whether git would run it unasked, so that it matters even while it is missing. */
bool scripts_is_needed(const struct git_setting *setting, const struct named_script *script);
