/*
 * Items: the members of a list key, and the value of a text key. The policy holds each as text in
 * one spelling, so equal texts mean the same thing.
 *
 * The general item types are here, and the others are beside the code that uses them. None looks at
 * a file, but a path may need the names of the caller's home folder and current folder.
 *
 * A key of a section with a name, such as [ai.NAME], is one list for all the sections, and its
 * items are NAME=VALUE. So copying, storing and comparing need no special case. The first key in
 * the table makes the section: there is one for each NAME in its list, and "none" for that key
 * removes it.
 */
#pragma once

#include "base/error.h"
#include "policy/policy.h"

struct item_type {
	/* Checks the text, and replaces it with its one spelling. */
	int (*read)(struct pool *pool, const char **text, struct error *err);
	const char *const *choices; /* in place of `read`: it is one of these words */
	const char *secret_example; /* or it names a variable that holds a secret, as this does */
	/* Whether `others` include all that `text` stands for. NULL if only the same text does. */
	bool (*covers)(struct pool *pool, const struct strings *others, const char *text);
	/* If set, an item replaces an earlier one that is the same up to this character. */
	const char *id_end;
	/* It is a host path: it starts at the task dir, and a leading "?" makes it optional. */
	bool is_path;
};

/* These read an optional path as NULL if it is in the home folder and the caller has none. */
extern const struct item_type item_path;
extern const struct item_type item_cache;     /* a place in the jail, which grants no host path */
extern const struct item_type item_guard;     /* a path, or a pattern (pattern.h) */
extern const struct item_type item_placement; /* PATH=PLACE */
extern const struct item_type item_program;   /* a path, or without a slash a name on the PATH */

extern const struct item_type item_mount_point; /* a place in the jail */
extern const struct item_type item_output_file; /* a host file that sbxrun itself writes */
extern const struct item_type item_task_name;	/* a path below the task dir */
extern const struct item_type item_etc_name;	/* a path below /etc, which may end in a pattern */
extern const struct item_type item_variable;	/* NAME */
extern const struct item_type item_assignment;	/* NAME=VALUE */
extern const struct item_type item_syscall;

int item_read(struct pool *pool, const struct item_type *type, const char **text,
	      struct error *err);

/* Finds `text`, in any letter case, among `choices`, which end with NULL. */
int item_choose(const char *const *choices, const char *text, uint64_t *index, struct error *err);

/* Replaces a leading "~" with the home folder. The error's code is ENOENT if there is none. */
int item_expand_home(struct pool *pool, const char **path, struct error *err);

/* The two parts of NAME=VALUE. Without a "=", the value is empty. */
const char *item_name(struct pool *pool, const char *text);
const char *item_value(const char *text);
bool item_has_name(const char *text, const char *name);

/* The two parts of PATH=PLACE. Only the path can have a "=" of its own. */
const char *item_placed_path(struct pool *pool, const char *text);
const char *item_place(const char *text);

int section_check_name(const char *name, struct error *err);

/* The values that the list has for one section. */
struct strings section_values(struct pool *pool, const struct policy_list *list, const char *name);

/* The first of them, or NULL. */
const char *section_value(const struct policy_list *list, const char *name);

/* The texts up to the first character of `end`, sorted, since a list can hold 100,000 items. */
struct strings item_index(struct pool *pool, const struct policy_list *list, const char *end);
bool item_index_has(const struct strings *index, const char *text);
