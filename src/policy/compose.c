#include "policy/compose.h"

#include <search.h>
#include <string.h>
#include <strings.h>

#include "policy/destination.h"
#include "policy/entry.h"

static void *field_of(struct policy *policy, const struct key *key)
{
	return (char *)policy + key->offset;
}

struct policy_list *compose_list(struct policy *policy, const struct key *key)
{
	void *const field = field_of(policy, key);
	return key->type == KEY_PROGRAMS ? &((struct policy_programs *)field)->allow : field;
}

static bool means_any(const struct key *key, const char *text)
{
	return key->type == KEY_PROGRAMS && strcasecmp(text, "any") == 0;
}

static void restrict_programs(struct policy_programs *programs, bool restricted, const char *origin)
{
	programs->restricted = restricted;
	programs->origin = origin;
	if (!restricted)
		programs->allow = (struct policy_list){ 0 };
}

void compose_add(struct pool *pool, struct policy *policy, const struct key *key,
		 struct policy_text entry)
{
	if (key->type == KEY_PROGRAMS)
		restrict_programs(field_of(policy, key), true, entry.origin);
	if (!key_is_list(key))
		*(struct policy_text *)field_of(policy, key) = entry;
	else if (entry.text)
		VECTOR_PUSH(pool, compose_list(policy, key), entry);
}

static int add_entry(struct pool *pool, struct policy *policy, const struct key *key,
		     struct policy_text entry, struct error *err)
{
	if (entry_parse_text(pool, key, &entry, err) < 0)
		return -1;
	compose_add(pool, policy, key, entry);

	/* Until compose_finish(), a bare name in env.set cancels the assignments before it. */
	if (key->type == KEY_VARIABLES)
		VECTOR_PUSH(pool, &policy->env.set, entry);
	return 0;
}

int compose_literal(struct pool *pool, struct policy *policy, const struct key *key,
		    const char *text, const char *origin, struct error *err)
{
	if (!*text)
		return error_set(err, 0, "the value is empty");
	if (means_any(key, text)) {
		restrict_programs(field_of(policy, key), false, origin);
		return 0;
	}
	if (!key_is_number(key))
		return add_entry(pool, policy, key, (struct policy_text){ text, origin, false },
				 err);

	struct policy_number number = { .origin = origin };
	if (entry_parse_number(key, text, &number.value, err) < 0)
		return -1;
	*(struct policy_number *)field_of(policy, key) = number;
	return 0;
}

void compose_clear(struct policy *policy, const struct key *key, const char *origin)
{
	if (key->type == KEY_PROGRAMS)
		restrict_programs(field_of(policy, key), true, origin);
	if (key_is_list(key))
		*compose_list(policy, key) = (struct policy_list){ 0 };
	else
		*(struct policy_text *)field_of(policy, key) = (struct policy_text){ 0 };
}

void compose_copy(struct pool *pool, struct policy *policy, const struct key *key,
		  const struct policy *from)
{
	const size_t size = key_is_number(key)		? sizeof(struct policy_number)
			    : key->type == KEY_PROGRAMS ? sizeof(struct policy_programs)
			    : key_is_list(key)		? sizeof(struct policy_list)
							: sizeof(struct policy_text);
	memmove(field_of(policy, key), key_field(key, from), size);
	if (!key_is_list(key))
		return;
	struct policy_list copy = { 0 };
	VECTOR_EACH(entry, compose_list(policy, key))
		VECTOR_PUSH(pool, &copy, *entry);
	*compose_list(policy, key) = copy;
}

struct policy compose_clone(struct pool *pool, const struct policy *policy)
{
	struct policy clone = *policy;
	for (const struct key *key = key_table; key->name; key++)
		compose_copy(pool, &clone, key, policy);
	return clone;
}

/* Without its api there is no route, nor a destination without hosts: its other values go too. */
static void clear_named(struct policy *policy, const struct key *cleared, const char *section)
{
	const bool clears_all = cleared->type == KEY_ROUTE_API || cleared->type == KEY_DEST_HOSTS;
	for (const struct key *key = key_table; key->name; key++) {
		if (key != cleared && !(clears_all && key_in_section(key, cleared->name)))
			continue;
		struct policy_list *const list = compose_list(policy, key);
		size_t kept = 0;
		VECTOR_EACH(entry, list)
			if (!route_value(entry, section))
				list->items[kept++] = *entry;
		list->count = kept;
	}
}

/* The NAME of ai.NAME.KEY or dest.NAME.KEY; NULL for other keys. */
static int find_section(struct pool *pool, const struct key *key, const char *name,
			const char **section, struct error *err)
{
	*section = NULL;
	if (!key_is_named(key))
		return 0;
	const char *const start = strchr(name, '.') + 1;
	*section = pool_strndup(pool, start, (size_t)(strrchr(name, '.') - start));
	return route_check_name(*section, strlen(*section), err);
}

int compose_value(struct pool *pool, struct policy *policy, const struct key *key, const char *name,
		  const struct value *value, const char *origin, struct error *err)
{
	const char *section;
	if (find_section(pool, key, name, &section, err) < 0)
		return -1;
	if (value->items.count == 0)
		return error_set(err, 0, "the value is empty%s",
				 key_takes_commas(key) ? "; write \"none\" to empty the list" : "");

	VECTOR_EACH(item, &value->items) {
		const bool none =
			!key_is_number(key) && !item->quoted && strcasecmp(item->text, "none") == 0;
		if (none && item != value->items.items)
			return error_set(err, 0,
					 "\"none\" empties the list, so it must come first; put it "
					 "in double quotes if it is a name");
		if (means_any(key, item->text) && value->items.count > 1)
			return error_set(err, 0, "\"any\" allows every program; write it alone");
		const char *const text =
			section ? pool_printf(pool, "%s=%s", section, item->text) : item->text;
		if (none && section)
			clear_named(policy, key, section);
		else if (none)
			compose_clear(policy, key, origin);
		else if (compose_literal(pool, policy, key, text, origin, err) < 0)
			return -1;
	}
	return 0;
}

static int compare_texts(const void *a, const void *b)
{
	return strcmp(((const struct policy_text *)a)->text, ((const struct policy_text *)b)->text);
}

/* By what comes before the first of `ends`. */
static int compare_heads(const void *a, const void *b, const char *ends)
{
	const char *const left = ((const struct policy_text *)a)->text;
	const char *const right = ((const struct policy_text *)b)->text;
	const size_t left_length = strcspn(left, ends), right_length = strcspn(right, ends);
	if (left_length != right_length)
		return left_length < right_length ? -1 : 1;
	return memcmp(left, right, left_length);
}

static int compare_variables(const void *a, const void *b)
{
	return compare_heads(a, b, "=");
}

static int compare_prices(const void *a, const void *b)
{
	return compare_heads(a, b, " ");
}

/* Says which entries of a list are one and the same, so that the later replaces the earlier. */
static comparison_fn_t identity_of(const struct key *key)
{
	if (key->type == KEY_ROUTE_PRICES)
		return compare_prices;
	return key->type == KEY_HOST_MAP || key_is_of_route(key) ? compare_variables
								 : compare_texts;
}

static void keep_entry(void *entry)
{
	(void)entry;
}

/*
 * Each entry stays where it first came, with its last value, and is optional only if it always was.
 * Returns a search tree of the result. A tree, because a profile can hold 100,000 entries.
 */
static void *merge_repeats(struct policy_list *list, int (*compare)(const void *, const void *))
{
	void *tree = NULL;
	size_t kept = 0;
	for (size_t i = 0; i < list->count; i++) {
		struct policy_text *const slot = &list->items[kept];
		*slot = list->items[i];
		struct policy_text *const *const first = tsearch(slot, &tree, compare);
		if (!first || *first == slot) {
			kept++;
			continue;
		}
		slot->optional = slot->optional && (*first)->optional;
		**first = *slot;
	}
	list->count = kept;
	return tree;
}

/* Leaves each variable in the one list that named it last. */
static void merge_variables(struct policy_list *keep, struct policy_list *set)
{
	void *const latest = merge_repeats(set, compare_variables);
	size_t kept = 0;
	VECTOR_EACH(entry, keep) {
		struct policy_text *const *const found = tfind(entry, &latest, compare_variables);
		if (!found || !strchr((*found)->text, '='))
			keep->items[kept++] = *entry;
	}
	keep->count = kept;
	tdestroy(latest, keep_entry);

	kept = 0;
	VECTOR_EACH(entry, set)
		if (strchr(entry->text, '='))
			set->items[kept++] = *entry;
	set->count = kept;
}

void compose_finish(struct policy *policy)
{
	merge_variables(&policy->env.keep, &policy->env.set);
	for (const struct key *key = key_table; key->name; key++)
		if (key_is_list(key))
			tdestroy(merge_repeats(compose_list(policy, key), identity_of(key)),
				 keep_entry);
}

int compose_check(struct pool *pool, const struct policy *policy, struct error *err)
{
	return net_check(pool, policy, err) < 0 || routes_check(pool, policy, err) < 0
		       ? -1
		       : destinations_check(pool, policy, err);
}
