#include "policy/key.h"

#include <strings.h>

#include "base/text.h"
#include "policy/value.h"

bool key_allows_any(const struct key *key, const struct policy *policy)
{
	const struct policy_programs *const programs = key_field(key, policy);
	return key->shape == KEY_LIST_OR_ANY && !programs->restricted;
}

const char *key_empty_origin(const struct key *key, const struct policy *policy)
{
	const struct policy_programs *const programs = key_field(key, policy);
	return key->shape == KEY_LIST_OR_ANY ? programs->origin : NULL;
}

static const char *spell_number(struct pool *pool, const struct key *key, uint64_t value)
{
	if (key->shape == KEY_SWITCH)
		return value ? "yes" : "no";
	if (key->shape == KEY_CHOICE)
		return key->choices[value];
	if (value == UNLIMITED && key->unlimited_name)
		return key->unlimited_name;
	return units_format(pool, key->unit, value);
}

struct policy_list key_values(struct pool *pool, const struct key *key, const struct policy *policy)
{
	struct policy_text single;
	if (key_allows_any(key, policy)) {
		single = (struct policy_text){ "any", key_empty_origin(key, policy), false };
	} else if (key_is_list(key)) {
		return *key_items(key, policy);
	} else if (key_is_number(key)) {
		const struct policy_number *const number = key_field(key, policy);
		single = (struct policy_text){ spell_number(pool, key, number->value),
					       number->origin, false };
	} else {
		single = *(const struct policy_text *)key_field(key, policy);
	}

	struct policy_list values = { 0 };
	if (single.text)
		VECTOR_PUSH(pool, &values, single);
	return values;
}

bool key_is_alike(struct pool *pool, const struct key *key, const struct policy *a,
		  const struct policy *b)
{
	if (key_is_number(key))
		return key_number(key, a) == key_number(key, b);
	const struct policy_list left = key_values(pool, key, a), right = key_values(pool, key, b);
	bool is_alike = left.count == right.count;
	for (size_t i = 0; is_alike && i < left.count; i++)
		is_alike = text_equal(left.items[i].text, right.items[i].text) &&
			   left.items[i].optional == right.items[i].optional;
	return is_alike;
}

static int read_quantity(const struct key *key, const char *text, uint64_t *value,
			 struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	if (key->unlimited_name && strcasecmp(text, key->unlimited_name) == 0)
		text = "unlimited";
	const int result = units_parse(key->unit, text, value, err);

	/* The usual advice for zero or too much, "unlimited", would be wrong for such a key. */
	if (key->is_finite && (result < 0 || *value == UNLIMITED))
		return error_set(err, 0,
				 "\"%.80s\" is not a finite %s above zero; write one such as %s",
				 text, key->unit == UNIT_MILLISECONDS ? "time" : "amount",
				 units_format(&pool, key->unit, 2000));
	if (result < 0 || *value == UNLIMITED)
		return result;
	if (*value < key->least)
		return error_set(err, 0, "\"%.80s\" is too small; the least is %s", text,
				 units_format(&pool, key->unit, key->least));
	if (key->most && *value > key->most)
		return error_set(err, 0,
				 "\"%.80s\" is too large; no limit is spelled \"unlimited\"", text);
	return 0;
}

int key_read_number(const struct key *key, const char *text, uint64_t *value, struct error *err)
{
	static const char *const no_and_yes[] = { "no", "yes", "false", "true", "off",
						  "on", "0",   "1",	NULL };
	if (key->shape == KEY_QUANTITY)
		return read_quantity(key, text, value, err);
	if (key->shape == KEY_CHOICE)
		return item_choose(key->choices, text, value, err);
	if (item_choose(no_and_yes, text, value, err) < 0)
		return error_set(err, 0, "unknown value \"%.80s\"; write yes or no", text);
	*value %= 2;
	return 0;
}

int key_read_item(struct pool *pool, const struct key *key, struct policy_text *item,
		  struct error *err)
{
	item->optional = key_holds_paths(key) && item->text[0] == '?';
	if (!key->named)
		return item_read(pool, key->item, &item->text, err);
	const char *const name = item_name(pool, item->text), *value = item_value(item->text);
	if (section_check_name(name, err) < 0 || item_read(pool, key->item, &value, err) < 0)
		return -1;
	item->text = pool_printf(pool, "%s=%s", value_lower(pool, name), value);
	return 0;
}
