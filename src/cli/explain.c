/* sbxrun explain: the effective policy, each value with its origin. */
#include <jansson.h>
#include <stdio.h>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "policy/keys.h"
#include "policy/value.h"
#include "record/redact.h"

static void print_row(struct pool *pool, const char *name, const char *value, const char *origin)
{
	printf("%-16s = %-30s ; %s\n", name, text_escape(pool, value), text_escape(pool, origin));
}

/* Lists do not remember what emptied them; the list of programs does, since that restricts. */
static const char *empty_origin(const struct key *key, const struct policy *policy)
{
	if (key->type != KEY_PROGRAMS)
		return "unset";
	return ((const struct policy_programs *)key_field(key, policy))->origin;
}

/* Takes the NAME off an entry of a key of [ai.NAME] or [dest.NAME]. NULL for other keys. */
static const char *take_section(struct pool *pool, const struct key *key, struct policy_text *value)
{
	if (!key_is_named(key))
		return NULL;
	const char *const section = pool_strndup(pool, value->text, strcspn(value->text, "="));
	value->text += strlen(section) + 1;
	return section;
}

/* Values are spelled as a profile or --set would take them. */
static void print_key(struct pool *pool, const struct key *key, const struct policy *policy)
{
	const struct policy_list values = key_values(pool, key, policy);
	if (values.count == 0)
		print_row(pool, key->name, "none", empty_origin(key, policy));
	VECTOR_EACH(entry, &values) {
		struct policy_text value = *entry;
		const char *const section = take_section(pool, key, &value);
		const char *const text =
			key->type == KEY_CHOICE ? value.text : value_quote(pool, value.text);
		print_row(pool,
			  section ? pool_printf(pool, "%.*s.%s%s", (int)strcspn(key->name, "."),
						key->name, section, strrchr(key->name, '.'))
				  : key->name,
			  pool_printf(pool, "%s%s", value.optional ? "?" : "", text), value.origin);
	}
}

static void print_text(struct pool *pool, const struct options *options,
		       const struct policy *policy)
{
	print_row(pool, "profile", policy->profile, options->profile ? "--profile" : "default");
	print_row(pool, "dir", policy->task_dir, options->dir ? "--dir" : "default");
	for (const struct key *key = key_table; key->name; key++)
		print_key(pool, key, policy);
}

static json_t *describe_value(struct pool *pool, const struct key *key,
			      const struct policy_text *entry)
{
	struct policy_text value = *entry;
	const char *const section = take_section(pool, key, &value);
	const bool is_path = key->type == KEY_PATHS || key->type == KEY_PROGRAMS;
	return json_pack("{s:s*, s:s, s:s, s:o*}", key_is_of_route(key) ? "route" : "dest", section,
			 "value", text_escape(pool, value.text), "origin",
			 text_escape(pool, value.origin), "optional",
			 is_path ? json_boolean(value.optional) : NULL);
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
	if (key->type != KEY_QUANTITY)
		return object;
	const uint64_t number = ((const struct policy_number *)key_field(key, policy))->value;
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

static json_t *describe(struct pool *pool, const struct policy *policy)
{
	return json_pack(
		"{s:i, s:s, s:s, s:o}", "version", 1, "profile", text_escape(pool, policy->profile),
		"dir", text_escape(pool, policy->task_dir), "policy", describe_keys(pool, policy));
}

int explain_main(struct pool *pool, char *const *args)
{
	struct options options;
	struct policy policy;
	const int status = command_begin(pool, args, OPTIONS_JSON, &options, &policy);
	if (status != COMMAND_GO_ON)
		return status;
	policy = redact_policy(pool, &policy, false);
	if (options.json)
		return command_print_json(pool, describe(pool, &policy));
	print_text(pool, &options, &policy);
	return command_finish_output();
}
