/* The key table: the policy's one description, behind flags, profiles, explain and the ratchet. */
#pragma once

#include <stddef.h>

#include "base/error.h"
#include "policy/policy.h"

/* How a value is read, and the type of the field that holds it. */
enum key_type {
	KEY_QUANTITY,	 /* struct policy_number */
	KEY_CHOICE,	 /* struct policy_number: an index into `choices` */
	KEY_SWITCH,	 /* struct policy_number: 1 or 0; the flag needs no value */
	KEY_MOUNT_POINT, /* struct policy_text, like the next */
	KEY_FILE,
	KEY_PATHS, /* struct policy_list, like the next five */
	KEY_ETC_ENTRIES,
	KEY_TASK_ENTRIES,
	KEY_VARIABLES,
	KEY_ASSIGNMENTS,
	KEY_SYSCALLS,
	KEY_PROGRAMS, /* struct policy_programs */
	KEY_HOSTS,    /* struct policy_list, like all the rest */
	KEY_PORTS,
	KEY_HOST_MAP,
	KEY_RANGES,
	KEY_URLS,
	KEY_ROUTE_API, /* from here on, keys of [ai.NAME]: see route.h */
	KEY_ROUTE_URL,
	KEY_ROUTE_VARIABLE,
	KEY_ROUTE_PRICES,
	KEY_DEST_HOSTS, /* from here on, keys of [dest.NAME]: see destination.h */
	KEY_DEST_ACCEPT,
	KEY_DEST_SECRETS,
	KEY_DEST_COMMANDS,
};

/* What makes one value no wider than another: the key's comparator in the ratchet. */
enum key_order {
	ORDER_UNSET,
	ORDER_LIMIT,	   /* it is no larger */
	ORDER_SWITCH,	   /* a yes stays */
	ORDER_GRANT,	   /* a no stays, and a choice moves only towards the first */
	ORDER_FIXED,	   /* it is the same */
	ORDER_LOG,	   /* it is the same file, if there was one */
	ORDER_SUBSET,	   /* it adds no entry */
	ORDER_SUPERSET,	   /* it drops no entry */
	ORDER_ASSIGNMENTS, /* each was there, or its variable was kept */
	ORDER_HOSTS,	   /* each name and port was allowed */
	ORDER_HOST_MAP,	   /* no name that is granted leads elsewhere */
	ORDER_RANGES,	   /* each lies in one that was listed, like the next */
	ORDER_URLS,
	ORDER_PRICES,	    /* no call costs less */
	ORDER_DESTINATIONS, /* no destination has or accepts more */
	/* The rest depend on where paths lead. */
	ORDER_TASK,
	ORDER_READ_GRANTS,
	ORDER_WRITE_GRANTS,
	ORDER_HIDDEN,
	ORDER_PROTECTED,
	ORDER_DEVICES,
	ORDER_ETC,
	ORDER_PROGRAMS,
	ORDER_FLOW_MODE,
	ORDER_TRUSTED,
	ORDER_TAINTED,
};

struct key {
	const char *name;     /* "limits.memory" */
	const char *flag;     /* "--memory"; NULL if only --set reaches the key */
	const char *argument; /* "SIZE", for --help; NULL for a switch */
	const char *help;
	size_t offset; /* in struct policy */
	enum key_type type;
	enum key_order order;

	/* For KEY_QUANTITY. A bound of 0 is no bound. */
	enum unit unit;
	uint64_t least, most;
	bool finite;		    /* "unlimited" is refused */
	const char *unlimited_name; /* another word for it, and the one that is shown */

	const char *const *choices; /* for KEY_CHOICE; ends with NULL */
};

/* The keys of a section are adjacent. Ends with a row whose name is NULL. */
extern const struct key key_table[];
extern const size_t key_count;

/* By its full name, in any letter case, with any word for a NAME in it. NULL if there is none. */
const struct key *key_find(const char *name);

/* The key that `flag` sets when given `value`, which may be NULL. NULL if there is none. */
const struct key *key_find_flag(const char *flag, const char *value);

/* Like key_find(), but an unknown name is an error that names the nearest known one. */
const struct key *key_require(const char *name, struct error *err);

/* Whether the key is in that section, in any letter case. */
bool key_in_section(const struct key *key, const char *section);

bool key_is_list(const struct key *key);
bool key_is_number(const struct key *key);

/* Whether its section has a NAME. It is then one list for all of them, of NAME=VALUE. */
static inline bool key_is_named(const struct key *key)
{
	return key->type >= KEY_ROUTE_API;
}

static inline bool key_is_of_route(const struct key *key)
{
	return key_is_named(key) && key->type < KEY_DEST_HOSTS;
}

/* Whether commas separate its values. A route has one api, one url and one key-env. */
bool key_takes_commas(const struct key *key);

/* The key's field; `type` says what it points to. */
static inline const void *key_field(const struct key *key, const struct policy *policy)
{
	return (const char *)policy + key->offset;
}

/*
 * The key's value as text that compose_literal() reads back: one entry for a single value, and none
 * for an empty list or an unset value.
 */
struct policy_list key_values(struct pool *pool, const struct key *key,
			      const struct policy *policy);
