#include "policy/widen_flow.h"

#include "base/text.h"
#include "policy/destination.h"

/* Once the task dir has moved, a grant of what it held before would pass for trusted. */
static const char *find_laundering(const struct comparison *both, const struct reach_items *grants)
{
	const char *const before = both->outer.task.path, *const after = both->inner.task.path;
	VECTOR_EACH(item, grants) {
		const char *const path = item->place.path;
		if (path && !text_equal(before, after) && !path_within(path, after) &&
		    (path_within(path, before) || path_within(before, path)))
			return pool_printf(
				both->pool,
				"%.200s (%.100s) would make files of the old task dir trusted",
				item->entry->text, item->entry->origin);
	}
	return NULL;
}

const char *widen_flow_mode(const struct comparison *both, const struct key *key)
{
	(void)key;
	if (!policy_is_flow(both->outer.policy))
		return NULL;
	if (!policy_is_flow(both->inner.policy))
		return pool_printf(both->pool, "it is required by %.100s",
				   both->outer.policy->flow.mode.origin);
	const char *const why = find_laundering(both, &both->inner.ro);
	return why ? why : find_laundering(both, &both->inner.rw);
}

static const char *find_missing(struct pool *pool, const struct reach_items *part,
				const struct reach_items *whole, const char *why)
{
	VECTOR_EACH(item, part)
		if (!reach_find(whole, &item->place))
			return pool_printf(pool, "%.200s (%.100s) %s", item->entry->text,
					   item->entry->origin, why);
	return NULL;
}

/* One trusted path more makes tainted files trusted, and one less lets any command write there. */
const char *widen_labelled(const struct comparison *both, const struct key *key)
{
	const struct reach_items inner =
		reach_list(&both->inner, key_field(key, both->inner.policy));
	const struct reach_items outer =
		reach_list(&both->outer, key_field(key, both->outer.policy));
	const char *const why = find_missing(both->pool, &outer, &inner, "would be dropped");
	return why || key->order != ORDER_TRUSTED
		       ? why
		       : find_missing(both->pool, &inner, &outer, "is not listed");
}

static bool has_port(const struct destination *destination, const struct net_host *host,
		     uint16_t port)
{
	VECTOR_EACH(other, &destination->hosts)
		if (net_host_has_port(other, port) && net_host_has_names(other, host))
			return true;
	return false;
}

static const char *widen_destination(struct pool *pool, const struct key *key,
				     const struct destination *inner,
				     const struct destination *outer)
{
	if (key->type == KEY_DEST_ACCEPT)
		return inner->accepts & ~outer->accepts
			       ? pool_printf(pool, "[dest.%s] would accept more", inner->name)
			       : NULL;
	VECTOR_EACH(host, &inner->hosts)
		if (!has_port(outer, host, host->port ? host->port : 80) ||
		    !has_port(outer, host, host->port ? host->port : 443))
			return pool_printf(pool, "%s is not a host of [dest.%s]",
					   net_host_format(pool, host), inner->name);
	return NULL;
}

const char *widen_destinations(const struct comparison *both, const struct key *key)
{
	const struct destinations inner = destinations_of(both->pool, both->inner.policy);
	const struct destinations outer = destinations_of(both->pool, both->outer.policy);
	VECTOR_EACH(destination, &inner.named) {
		struct destination old = { 0 };
		VECTOR_EACH(other, &outer.named)
			old = text_equal(other->id, destination->id) ? *other : old;
		const char *const why =
			destination->is_declared
				? widen_destination(both->pool, key, destination, &old)
				: NULL;
		if (why)
			return why;
	}
	return NULL;
}
