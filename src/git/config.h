/*
 * Git's configuration syntax. It only looks like INI: it has quoted subsections, escapes, continued
 * lines and keys on a section's line, and a misread `core.hooksPath` would leave hooks writable.
 */
#pragma once

#include "base/error.h"
#include "base/file.h"
#include "base/pool.h"

/* What a path may start with if git is to do without it. */
#define GIT_OPTIONAL ":(optional)"

enum {
	GITCONFIG_MAX_BYTES = 4 << 20
};

struct git_setting {
	const char *section;	/* lower case */
	const char *subsection; /* or NULL */
	const char *key;	/* lower case */
	const char *value;	/* "true" for a key that has none */
	const char *scope;	/* if git listed it: "system", "global", "local", "worktree"... */
};

struct git_settings VECTOR(struct git_setting);

/* Appends the settings of one file. An error names the line. */
int gitconfig_parse(struct pool *pool, struct bytes text, struct git_settings *settings,
		    struct error *err);

/* Whether this is `section.key`, with no subsection. */
bool gitconfig_is(const struct git_setting *setting, const char *section, const char *key);

/* The value that counts, which is the last, or NULL. `subsection` may be NULL. */
const char *gitconfig_get(const struct git_settings *settings, const char *section,
			  const char *subsection, const char *key);

/* Whether git takes a value for "yes". NULL is "no". */
bool gitconfig_is_true(const char *value);

const char *gitconfig_format(struct pool *pool, const struct git_settings *settings);

/* The settings that git needs to read a repository, with no credential and nothing that runs. */
struct git_settings gitconfig_public(struct pool *pool, const struct git_settings *settings);
