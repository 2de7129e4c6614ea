#include "policy/order.h"

#include "policy/section.h"

const char *order_blame(const struct comparison *both, const struct policy_text *item,
			const char *why)
{
	return item ? pool_printf(both->pool, "%.200s (%.100s) %s", item->text, item->origin, why)
		    : NULL;
}

static const char *show(struct pool *pool, const struct key *key, const struct policy *policy)
{
	const struct policy_list values = key_values(pool, key, policy);
	return values.count ? pool_printf(pool, "%.200s (%.100s)", values.items[0].text,
					  values.items[0].origin)
			    : "none";
}

static const char *contrast(const struct comparison *both, const struct key *key, const char *verb)
{
	return pool_printf(both->pool, "%s %s %s", show(both->pool, key, both->inner.policy), verb,
			   show(both->pool, key, both->outer.policy));
}

/* `index` is that of `list`. In a section with a name, only that section's items count. */
static bool is_covered(const struct key *key, const struct policy_list *list,
		       const struct strings *index, const char *text)
{
	AUTO_POOL struct pool pool = { 0 };
	if (item_index_has(index, text))
		return true;
	if (!key->item->covers)
		return false;
	if (!key->named)
		return key->item->covers(&pool, index, text);
	const struct strings values = section_values(&pool, list, item_name(&pool, text));
	return key->item->covers(&pool, &values, item_value(text));
}

/* The first of the key's items in `part` that its items in `whole` do not cover. */
static const struct policy_text *find_uncovered(const struct comparison *both,
						const struct key *key, const struct reach *part,
						const struct reach *whole)
{
	const struct policy_list *const items = key_items(key, part->policy);
	const struct policy_list *const others = key_items(key, whole->policy);
	if (key_holds_paths(key)) {
		const struct reach_paths paths = reach_list(part, items);
		const struct reach_paths other_paths = reach_list(whole, others);
		VECTOR_EACH(path, &paths)
			if (!reach_find_same(&both->outer, &other_paths, &path->place))
				return path->item;
		return NULL;
	}
	const struct strings index = item_index(both->pool, others, "");
	VECTOR_EACH(item, items)
		if (!is_covered(key, others, &index, item->text))
			return item;
	return NULL;
}

const struct policy_text *order_find_added(const struct comparison *both, const struct key *key)
{
	return find_uncovered(both, key, &both->inner, &both->outer);
}

static const char *compare_lists(const struct comparison *both, const struct key *key)
{
	const struct policy_text *const dropped =
		key->order == ORDER_SUBSET ? NULL
					   : find_uncovered(both, key, &both->outer, &both->inner);
	if (dropped || key->order == ORDER_SUPERSET)
		return order_blame(both, dropped, "would be dropped");
	return order_blame(both, order_find_added(both, key),
			   key->unlisted ? key->unlisted : "is not listed");
}

const char *order_compare(const struct comparison *both, const struct key *key)
{
	const struct policy *const inner = both->inner.policy, *const outer = both->outer.policy;
	if (key_is_list(key))
		return compare_lists(both, key);
	/* To the kernel, and to much else, a limit of zero means no limit. */
	if (key->shape == KEY_QUANTITY && key_number(key, inner) == 0)
		return "it has no value";
	if (key_is_alike(both->pool, key, inner, outer))
		return NULL;
	if (!key_is_number(key) || key->order == ORDER_EQUAL)
		return contrast(both, key, "would replace");
	const bool is_more = key_number(key, inner) > key_number(key, outer);
	if (key->order == ORDER_AT_LEAST)
		return is_more ? NULL : contrast(both, key, "would undo");
	return is_more ? contrast(both, key, "is more than") : NULL;
}

/* A caller can give any value to a variable that is passed through. No value is shown. */
const char *order_assignments(const struct comparison *both, const struct key *key)
{
	const struct strings set = item_index(both->pool, key_items(key, both->outer.policy), "");
	const struct strings kept = item_index(both->pool, &both->outer.policy->env.keep, "");
	VECTOR_EACH(item, key_items(key, both->inner.policy)) {
		const char *const name = item_name(both->pool, item->text);
		if (!item_index_has(&set, item->text) && !item_index_has(&kept, name))
			return pool_printf(both->pool,
					   "%.80s (%.100s) is neither kept nor set to that value",
					   name, item->origin);
	}
	return NULL;
}
