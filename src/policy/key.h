/*
 * What a key is: one row of the table in keys.c, and one member of struct policy. Flags, profiles,
 * --help, completion, explain, the stored form and the ratchet all follow from the row. Pure.
 */
#pragma once

#include <stddef.h>

#include "policy/item.h"

/* The kind of value that a key holds, and the type of its member. */
enum key_shape {
	KEY_QUANTITY,	 /* struct policy_number: an amount in `unit`, or UNLIMITED */
	KEY_CHOICE,	 /* struct policy_number: an index into `choices` */
	KEY_SWITCH,	 /* struct policy_number: 1 for yes, 0 for no; the flag needs no value */
	KEY_TEXT,	 /* struct policy_text: one item, or none */
	KEY_LIST,	 /* struct policy_list */
	KEY_LIST_OR_ANY, /* struct policy_programs: a list, or the word "any" */
};

/* What the ratchet demands of a new value, compared with the old one. */
enum key_order {
	ORDER_EQUAL,
	ORDER_AT_MOST, /* for numbers, where no < yes, and choices go by their index */
	ORDER_AT_LEAST,
	ORDER_SUBSET,	/* for lists that grant: the old items cover each new one */
	ORDER_SUPERSET, /* for lists that restrict: the new items cover each old one */
};

struct comparison;

struct key {
	const char *name;     /* "limits.memory", or "ai.NAME.url" in a section with a name */
	const char *flag;     /* "--memory"; NULL if only --set reaches the key */
	const char *argument; /* "SIZE", for --help; NULL for a flag that needs no value */
	const char *help;
	size_t offset, size; /* of the member */
	enum key_shape shape;

	/* For a quantity. A bound of 0 is no bound. */
	enum unit unit;
	uint64_t least, most;
	bool is_finite;		    /* "unlimited" is refused */
	const char *unlimited_name; /* another word for "unlimited", and the one that is shown */

	const char *const *choices;   /* for a choice; ends with NULL */
	const struct item_type *item; /* for a text or a list */

	/* For a key in a section with a name; see item.h. */
	const char *named;  /* the member of explain's JSON that holds the NAME */
	bool is_single;	    /* each section has one value, which a later one replaces */
	const char *needed; /* if every section must have the key: how to mend one that lacks it */

	/* For the ratchet; see order.h. */
	enum key_order order;
	bool is_per_call;     /* one call can narrow it, with no lasting change to its box */
	const char *unlisted; /* what is said of an added item, in place of "is not listed" */
	/* Replaces order_compare() for a key whose meaning depends on other keys or on the host. */
	const char *(*compare)(const struct comparison *both, const struct key *key);
};

static inline bool key_is_number(const struct key *key)
{
	return key->shape == KEY_QUANTITY || key->shape == KEY_CHOICE || key->shape == KEY_SWITCH;
}

static inline bool key_is_list(const struct key *key)
{
	return key->shape == KEY_LIST || key->shape == KEY_LIST_OR_ANY;
}

static inline bool key_takes_commas(const struct key *key)
{
	return key_is_list(key) && !key->is_single;
}

static inline bool key_holds_paths(const struct key *key)
{
	return key->item && key->item->is_path;
}

/* The key's member, whose type the shape gives. */
static inline const void *key_field(const struct key *key, const struct policy *policy)
{
	return (const char *)policy + key->offset;
}

static inline uint64_t key_number(const struct key *key, const struct policy *policy)
{
	return ((const struct policy_number *)key_field(key, policy))->value;
}

static inline const struct policy_list *key_items(const struct key *key,
						  const struct policy *policy)
{
	return key_field(key, policy);
}

/* Whether the key holds the word "any" in place of a list. */
bool key_allows_any(const struct key *key, const struct policy *policy);

/* What emptied the key, or NULL. That is recorded only where an empty list is a restriction. */
const char *key_empty_origin(const struct key *key, const struct policy *policy);

/*
 * The key's value as text that compose_literal() reads back: one item for a single value, and none
 * for an empty list or an unset text.
 */
struct policy_list key_values(struct pool *pool, const struct key *key,
			      const struct policy *policy);

/* Whether both policies spell the key's value the same way. */
bool key_is_alike(struct pool *pool, const struct key *key, const struct policy *a,
		  const struct policy *b);

int key_read_number(const struct key *key, const char *text, uint64_t *value, struct error *err);

/* Checks item->text, replaces it with its one spelling, and sets item->optional. */
int key_read_item(struct pool *pool, const struct key *key, struct policy_text *item,
		  struct error *err);
