/*
 * Sections with a name, such as [ai.NAME] and [dest.NAME]. Pure.
 *
 * Each of their keys is one list for all the sections, and its items are NAME=VALUE. So copying,
 * storing and comparing need no special case. The first key in the table makes the section: there
 * is one for each NAME in its list, and "none" for that key removes the whole section.
 */
#pragma once

#include "policy/item.h"

int section_check_name(const char *name, struct error *err);

/* Checks NAME=VALUE, whose VALUE has that type, and replaces it with its one spelling. */
int section_read_item(struct pool *pool, const struct item_type *type, const char **text,
		      struct error *err);

/* Each NAME in the list, once, in the order of its first item. */
struct strings section_names(struct pool *pool, const struct policy_list *list);

/* The values that the list has for one section. */
struct strings section_values(struct pool *pool, const struct policy_list *list, const char *name);

/* The first of them, or NULL. */
const char *section_value(const struct policy_list *list, const char *name);
