#include "policy/widen_gate.h"

#include "base/text.h"
#include "policy/route.h"

static const char *say(const struct comparison *both, const struct policy_text *entry,
		       const char *why)
{
	return pool_printf(both->pool, "%.200s (%.100s) %s", entry->text, entry->origin, why);
}

static bool allows(const struct net_rules *rules, const struct net_host *host, uint16_t port)
{
	VECTOR_EACH(rule, &rules->allow)
		if (net_host_has_port(rule, port) && net_host_has_names(rule, host))
			return true;
	return false;
}

const char *widen_hosts(const struct comparison *both, const struct key *key)
{
	const struct policy_list *const inner = key_field(key, both->inner.policy);
	const struct net_rules outer = net_rules_of(both->pool, both->outer.policy);
	VECTOR_EACH(entry, inner) {
		struct net_host host;
		struct error ignored;
		if (net_host_parse(entry->text, &host, &ignored) < 0 ||
		    !allows(&outer, &host, host.port ? host.port : 80) ||
		    !allows(&outer, &host, host.port ? host.port : 443))
			return say(both, entry, "is not allowed");
	}
	return NULL;
}

static bool lists(const struct policy_list *list, const char *text)
{
	VECTOR_EACH(entry, list)
		if (text_equal(entry->text, text))
			return true;
	return false;
}

/* A name that loses its fixed address leads wherever DNS says, which is another host. */
const char *widen_host_map(const struct comparison *both, const struct key *key)
{
	const struct policy_list *const inner = key_field(key, both->inner.policy);
	const struct policy_list *const outer = key_field(key, both->outer.policy);
	VECTOR_EACH(entry, inner)
		if (!lists(outer, entry->text))
			return say(both, entry, "is not listed");

	struct net_rules reached = net_rules_of(both->pool, both->inner.policy);
	const struct urls prefixes = url_prefixes_of(both->pool, both->inner.policy);
	const struct routes routes = routes_of(both->pool, both->inner.policy);
	VECTOR_EACH(prefix, &prefixes)
		VECTOR_PUSH(both->pool, &reached.allow, prefix->host);
	VECTOR_EACH(route, &routes)
		VECTOR_PUSH(both->pool, &reached.allow, route->url.host);
	VECTOR_EACH(entry, outer) {
		if (lists(inner, entry->text))
			continue;
		const char *const name =
			pool_strndup(both->pool, entry->text, strcspn(entry->text, "="));
		VECTOR_EACH(host, &reached.allow)
			if (net_host_has_name(host, name))
				return say(both, entry, "would be dropped");
	}
	return NULL;
}

const char *widen_ranges(const struct comparison *both, const struct key *key)
{
	const struct policy_list *const inner = key_field(key, both->inner.policy);
	const struct net_rules outer = net_rules_of(both->pool, both->outer.policy);
	VECTOR_EACH(entry, inner) {
		struct net_range range;
		struct error ignored;
		bool is_covered = false;
		if (net_range_parse(entry->text, &range, &ignored) == 0)
			VECTOR_EACH(other, &outer.private)
				is_covered |= other->bits <= range.bits &&
					      net_range_has(other, &range.base);
		if (!is_covered)
			return say(both, entry, "is in no listed range");
	}
	return NULL;
}

const char *widen_urls(const struct comparison *both, const struct key *key)
{
	const struct policy_list *const inner = key_field(key, both->inner.policy);
	const struct urls outer = url_prefixes_of(both->pool, both->outer.policy);
	VECTOR_EACH(entry, inner) {
		struct url url;
		struct error ignored;
		bool is_covered = false;
		if (url_parse(both->pool, entry->text, URL_PREFIX, &url, &ignored) == 0)
			VECTOR_EACH(prefix, &outer)
				is_covered = is_covered || url_within(&url, prefix);
		if (!is_covered)
			return say(both, entry, "is under no listed prefix");
	}
	return NULL;
}

/* Under a budget an unpriced model is refused. Without one it is free, and so goes uncounted. */
static const char *widen_route(const struct comparison *both, const struct route *inner,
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

const char *widen_prices(const struct comparison *both, const struct key *key)
{
	(void)key;
	const struct routes inner = routes_of(both->pool, both->inner.policy);
	const struct routes outer = routes_of(both->pool, both->outer.policy);
	VECTOR_EACH(route, &inner) {
		/* A new route is named by the keys that make it. */
		const struct route *const old = route_find(&outer, route->name);
		const char *const why = old ? widen_route(both, route, old) : NULL;
		if (why)
			return why;
	}
	return NULL;
}
