#include "policy/order_gate.h"

#include "policy/route.h"

/* A host of a [dest.NAME] section was allowed too. */
const char *order_hosts(const struct comparison *both, const struct key *key)
{
	struct policy outer = *both->outer.policy;
	outer.net.allow = net_allowed_hosts(both->pool, &outer);
	struct comparison with_all_hosts = *both;
	with_all_hosts.outer.policy = &outer;
	return order_compare(&with_all_hosts, key);
}

/* Every host that the gate may connect to for the policy. */
static struct net_hosts reachable_hosts(struct pool *pool, const struct policy *policy)
{
	struct net_hosts hosts = net_rules_of(pool, policy).allow;
	const struct urls prefixes = url_prefixes_of(pool, policy);
	const struct routes routes = routes_of(pool, policy);
	VECTOR_EACH(prefix, &prefixes)
		VECTOR_PUSH(pool, &hosts, prefix->host);
	VECTOR_EACH(route, &routes)
		VECTOR_PUSH(pool, &hosts, route->url.host);
	return hosts;
}

/* A granted name that loses its fixed address leads wherever DNS says, which is another host. */
const char *order_host_map(const struct comparison *both, const struct key *key)
{
	const char *const added = order_compare(both, key);
	if (added)
		return added;
	const struct strings kept = item_index(both->pool, &both->inner.policy->net.map, "");
	const struct net_hosts hosts = reachable_hosts(both->pool, both->inner.policy);
	VECTOR_EACH(item, &both->outer.policy->net.map) {
		if (item_index_has(&kept, item->text))
			continue;
		const char *const name = item_name(both->pool, item->text);
		VECTOR_EACH(host, &hosts)
			if (net_host_has_name(host, name))
				return order_blame(both, item, "would be dropped");
	}
	return NULL;
}

/* Under a budget an unpriced model is refused. Without one it is free, and so goes uncounted. */
static const char *compare_prices(const struct comparison *both, const struct route *inner,
				  const struct route *outer)
{
	VECTOR_EACH(price, &inner->prices) {
		const struct price *const old = route_price(outer, price->model);
		if (!old && both->outer.policy->ai.budget.value != UNLIMITED)
			return pool_printf(both->pool, "%s of [ai.%s] had no price", price->model,
					   inner->name);
		if (old && (price->input < old->input || price->output < old->output ||
			    price->cached < old->cached))
			return pool_printf(both->pool, "%s of [ai.%s] would cost less",
					   price->model, inner->name);
	}
	if (both->inner.policy->ai.budget.value != UNLIMITED)
		return NULL;
	VECTOR_EACH(price, &outer->prices)
		if (!route_price(inner, price->model))
			return pool_printf(both->pool, "%s of [ai.%s] would cost nothing",
					   price->model, inner->name);
	return NULL;
}

const char *order_prices(const struct comparison *both, const struct key *key)
{
	(void)key;
	const struct routes inner = routes_of(both->pool, both->inner.policy);
	const struct routes outer = routes_of(both->pool, both->outer.policy);
	VECTOR_EACH(route, &inner) {
		/* A new route is refused by its api and url. */
		const struct route *const old = route_find(&outer, route->name);
		const char *const why = old ? compare_prices(both, route, old) : NULL;
		if (why)
			return why;
	}
	return NULL;
}

const char *order_dest_hosts(const struct comparison *both, const struct key *key)
{
	const struct policy_text *const added = order_find_added(both, key);
	return added ? pool_printf(both->pool, "%s is not a host of [dest.%s]",
				   item_value(added->text), item_name(both->pool, added->text))
		     : NULL;
}

const char *order_dest_accept(const struct comparison *both, const struct key *key)
{
	const struct policy_text *const added = order_find_added(both, key);
	return added ? pool_printf(both->pool, "[dest.%s] would accept more",
				   item_name(both->pool, added->text))
		     : NULL;
}
