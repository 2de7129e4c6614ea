/* sbxrun explain: the effective policy, each value with its origin. */
#include <stdio.h>

#include "base/text.h"
#include "cli/commands.h"
#include "policy/keys.h"
#include "policy/value.h"
#include "record/redact.h"

static void print_row(struct pool *pool, const char *name, const char *value, const char *origin)
{
	printf("%-16s = %-30s ; %s\n", name, text_escape(pool, value), text_escape(pool, origin));
}

/* Values are spelled as a profile or --set would take them. */
static void print_key(struct pool *pool, const struct key *key, const struct policy *policy)
{
	const struct policy_list values = key_values(pool, key, policy);
	const char *const emptied_by = key_empty_origin(key, policy);
	if (values.count == 0)
		print_row(pool, key->name, "none", emptied_by ? emptied_by : "unset");
	VECTOR_EACH(item, &values) {
		const char *name = key->name, *text = item->text;
		if (key->named) {
			name = pool_printf(pool, "%.*s.%s%s", (int)strcspn(name, "."), name,
					   item_name(pool, text), strrchr(name, '.'));
			text = item_value(text);
		}
		/* The choice "none" needs no quotes. */
		if (key->shape != KEY_CHOICE)
			text = value_quote(pool, text);
		print_row(pool, name, pool_printf(pool, "%s%s", item->optional ? "?" : "", text),
			  item->origin);
	}
}

static json_t *describe_value(struct pool *pool, const struct key *key,
			      const struct policy_text *item)
{
	const char *const origin = text_escape(pool, item->origin);
	if (key->named)
		return json_pack("{s:s, s:s, s:s}", key->named, item_name(pool, item->text),
				 "value", text_escape(pool, item_value(item->text)), "origin",
				 origin);
	return json_pack("{s:s, s:s, s:o*}", "value", text_escape(pool, item->text), "origin",
			 origin, "optional",
			 key_holds_paths(key) ? json_boolean(item->optional) : NULL);
}

/* jansson takes NULL for any value and then fails, so only the last result needs a check. */
static json_t *checked(json_t *container, int failures)
{
	if (!failures)
		return container;
	json_decref(container);
	return NULL;
}

static json_t *describe_key(struct pool *pool, const struct key *key, const struct policy *policy)
{
	const struct policy_list values = key_values(pool, key, policy);
	if (key_is_list(key)) {
		json_t *const array = json_array();
		int failures = 0;
		VECTOR_EACH(value, &values)
			failures |= json_array_append_new(array, describe_value(pool, key, value));
		return checked(array, failures);
	}
	if (values.count == 0)
		return json_pack("{s:n, s:n}", "value", "origin");

	json_t *const object = describe_value(pool, key, &values.items[0]);
	if (key->shape != KEY_QUANTITY)
		return object;
	const uint64_t number = key_number(key, policy);
	json_t *const amount = number == UNLIMITED ? json_null() : json_integer((json_int_t)number);
	return checked(object, json_object_set_new(object, "amount", amount));
}

static json_t *describe_keys(struct pool *pool, const struct policy *policy)
{
	json_t *const keys = json_object();
	int failures = 0;
	for (const struct key *key = key_table; key->name; key++)
		failures |= json_object_set_new(keys, key->name, describe_key(pool, key, policy));
	return checked(keys, failures);
}

/* Whoever looks at a box may not be the one who gave it its variables. */
json_t *explain_keys(struct pool *pool, const struct policy *policy)
{
	const struct policy shown = redact_policy(pool, policy, true);
	return describe_keys(pool, &shown);
}

int explain_main(struct pool *pool, struct options *options, struct error *err)
{
	struct policy policy;
	if (target_preview(pool, options, &policy, err) < 0)
		return -1;
	policy = redact_policy(pool, &policy, false);
	if (options->json)
		return command_print_json(json_pack("{s:i, s:s, s:s, s:o}", "version", 1, "profile",
						    text_escape(pool, policy.profile), "dir",
						    text_escape(pool, policy.task_dir), "policy",
						    describe_keys(pool, &policy)),
					  err);
	print_row(pool, "profile", policy.profile, options->profile ? "--profile" : "default");
	print_row(pool, "dir", policy.task_dir, options->dir ? "--dir" : "default");
	for (const struct key *key = key_table; key->name; key++)
		print_key(pool, key, &policy);
	return 0;
}
