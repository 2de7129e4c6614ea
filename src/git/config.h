/*
 * Git's configuration syntax. It only looks like INI: it has quoted subsections, escapes, continued
 * lines and keys on a section's line, and a misread `core.hooksPath` would leave hooks writable.
 */
#pragma once

#include "base/error.h"
#include "base/file.h"
#include "base/pool.h"

/* In front of a path, this tells git to do without the file if it is missing. */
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

/* Appends a setting, unless `value` is NULL. `subsection` may be NULL. */
void gitconfig_add(struct pool *pool, struct git_settings *settings, const char *section,
		   const char *subsection, const char *key, const char *value);

/* "section.key" or "section.subsection.key". */
const char *gitconfig_name(struct pool *pool, const struct git_setting *setting);

/* Whether git takes a value for "yes". NULL is "no". */
bool gitconfig_is_true(const char *value);

bool gitconfig_is_sha256(const struct git_settings *settings);

/* A value without GIT_OPTIONAL in front. */
const char *gitconfig_strip_optional(const char *value);

/* The path that a value names, with "~" and "~USER" filled in, from `dir`. NULL after an error. */
const char *gitconfig_path(struct pool *pool, const char *dir, const char *value,
			   struct error *err);

/* The text of a file that holds these settings. */
const char *gitconfig_format(struct pool *pool, const struct git_settings *settings);
