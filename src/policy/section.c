#include "policy/section.h"

#include <ctype.h>

#include "base/text.h"
#include "policy/value.h"

enum {
	SECTION_NAME_MAX = 32
};

int section_check_name(const char *name, struct error *err)
{
	size_t length = 0;
	while (isalnum((unsigned char)name[length]) || name[length] == '-' || name[length] == '_')
		length++;
	if (length > 0 && length <= SECTION_NAME_MAX && !name[length])
		return 0;
	return error_set(
		err, 0,
		"\"%.80s\" is not a name for a section; use up to %d letters, digits, - and _",
		name, SECTION_NAME_MAX);
}

int section_read_item(struct pool *pool, const struct item_type *type, const char **text,
		      struct error *err)
{
	const char *const name = item_name(pool, *text);
	const char *value = item_value(*text);
	if (section_check_name(name, err) < 0 || type->read(pool, &value, err) < 0)
		return -1;
	*text = pool_printf(pool, "%s=%s", value_lower(pool, name), value);
	return 0;
}

struct strings section_names(struct pool *pool, const struct policy_list *list)
{
	struct strings names = { 0 };
	VECTOR_EACH(item, list) {
		const char *const name = item_name(pool, item->text);
		if (section_value(list, name) == item_value(item->text))
			VECTOR_PUSH(pool, &names, name);
	}
	return names;
}

struct strings section_values(struct pool *pool, const struct policy_list *list, const char *name)
{
	struct strings values = { 0 };
	VECTOR_EACH(item, list)
		if (item_has_name(item->text, name))
			VECTOR_PUSH(pool, &values, item_value(item->text));
	return values;
}

const char *section_value(const struct policy_list *list, const char *name)
{
	VECTOR_EACH(item, list)
		if (item_has_name(item->text, name))
			return item_value(item->text);
	return NULL;
}
