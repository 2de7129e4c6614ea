#include "gate/decide.h"

#include <strings.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/text.h"

#define V4(bits, ...)                              \
	{                                          \
		{ AF_INET, { __VA_ARGS__ } }, bits \
	}
#define V6(bits, ...)                               \
	{                                           \
		{ AF_INET6, { __VA_ARGS__ } }, bits \
	}

/* Not on the public internet, by IANA's registries; or a way to wrap an IPv4 address. */
static const struct net_range special_ranges[] = {
	V4(8, 0),
	V4(8, 10),
	V4(10, 100, 64),
	V4(8, 127),
	V4(16, 169, 254),
	V4(12, 172, 16),
	V4(24, 192, 0, 0),
	V4(24, 192, 0, 2),
	V4(24, 192, 88, 99),
	V4(16, 192, 168),
	V4(15, 198, 18),
	V4(24, 198, 51, 100),
	V4(24, 203, 0, 113),
	V4(3, 224),
	V4(32, 168, 63, 129, 16), /* Azure's host */
	V6(23, 0x20, 0x01),
	V6(32, 0x20, 0x01, 0x0d, 0xb8),
	V6(16, 0x20, 0x02),
	V6(20, 0x3f, 0xff),
};
static const struct net_range global_unicast = V6(3, 0x20);
static const struct net_range nat64 = V6(96, 0x00, 0x64, 0xff, 0x9b);
static const struct net_range ipv4_mapped = V6(96, [10] = 0xff, 0xff);
static const struct net_address loopback = { AF_INET, { 127, 0, 0, 1 } };

/* The IPv4 address that an IPv6 one only stands for, or the address itself. */
static struct net_address unwrap(const struct net_address *address)
{
	struct net_address inner = { .family = AF_INET };
	if (!net_range_has(&nat64, address) && !net_range_has(&ipv4_mapped, address))
		return *address;
	memcpy(inner.bytes, address->bytes + 12, 4);
	return inner;
}

static bool may_reach(const struct rules *rules, const struct net_address *found)
{
	const struct net_address address = unwrap(found);
	VECTOR_EACH(range, &rules->net.private)
		if (net_range_has(range, &address))
			return true;
	for (size_t i = 0; i < ARRAY_SIZE(special_ranges); i++)
		if (net_range_has(&special_ranges[i], &address))
			return false;
	return address.family == AF_INET || net_range_has(&global_unicast, &address);
}

static bool uses_proxy(struct pool *pool, const struct proxy *proxy, const char *name)
{
	char *rest = proxy->host && proxy->exceptions ? pool_strdup(pool, proxy->exceptions) : NULL;
	for (const char *entry; (entry = strsep(&rest, ", "));) {
		if (text_equal(entry, "*"))
			return false;
		entry += strspn(entry, "*.");
		const size_t length = strlen(entry), whole = strlen(name);
		if (length && length <= whole && strcasecmp(name + whole - length, entry) == 0 &&
		    (length == whole || name[whole - length - 1] == '.'))
			return false;
	}
	return proxy->host != NULL;
}

static struct decision deny(const char *what, const char *hint)
{
	return (struct decision){ .action = ACTION_DENY, .what = what, .hint = hint };
}

/* Where a name that is granted leads. */
static struct decision place_name(struct pool *pool, const struct rules *rules, const char *name,
				  struct decision decision, const struct net_address *found)
{
	decision.action = ACTION_ALLOW;
	VECTOR_EACH(mapping, &rules->net.map) {
		if (text_equal(mapping->name, name)) {
			decision.address = mapping->address;
			return decision;
		}
	}
	decision.lookup = name;
	if (uses_proxy(pool, &rules->proxy, name)) {
		decision.tunnel = pool_printf(pool, "%s:%u", name, decision.port);
		decision.lookup = rules->proxy.host;
		decision.port = rules->proxy.port;
	}
	if (!found) {
		decision.action = ACTION_RESOLVE;
		return decision;
	}
	decision.address = *found;
	if (decision.tunnel || may_reach(rules, found))
		return decision;
	const char *const shown = net_address_format(pool, found);
	return deny(decision.what,
		    pool_printf(pool,
				"it resolves to %s, which is not public; --map-host %s=%s or "
				"--set net.private=RANGE allows that",
				shown, name, shown));
}

static struct decision decide_tcp(struct pool *pool, const struct rules *rules,
				  const struct question *question, const struct net_address *found)
{
	const bool is_lookup = question->purpose == PURPOSE_NAME;
	char *const name = pool_alloc(pool, NET_NAME_MAX + 1);
	struct error err;
	if (net_name_parse(question->name, strlen(question->name), name, &err) < 0)
		return deny(question->name, "it is not a host name");
	const char *const what =
		is_lookup ? name : pool_printf(pool, "%s:%u", name, question->port);
	VECTOR_EACH(host, &rules->net.allow) {
		if (!net_host_has_name(host, name))
			continue;
		if (is_lookup)
			return (struct decision){ .action = ACTION_RESOLVE,
						  .what = name,
						  .lookup = name };
		if (net_host_has_port(host, question->port))
			return place_name(pool, rules, name,
					  (struct decision){ .what = what, .port = question->port },
					  found);
	}
	return deny(what, pool_printf(pool, "--allow-host %s allows it", what));
}

static struct decision decide_port(struct pool *pool, const struct rules *rules,
				   const struct question *question)
{
	const bool is_in_jail = question->purpose == PURPOSE_PUBLISH;
	const char *const what = pool_printf(pool, "port %u of the %s", question->port,
					     is_in_jail ? "jail" : "host");
	VECTOR_EACH(ports, is_in_jail ? &rules->net.published : &rules->net.host_ports)
		if ((is_in_jail ? ports->jail : ports->host) == question->port)
			return (struct decision){ .action = ACTION_ALLOW,
						  .what = what,
						  .address = loopback,
						  .port = question->port,
						  .is_in_jail = is_in_jail };
	return deny(what, pool_printf(pool, "%s %u allows it",
				      is_in_jail ? "--publish" : "--host-port", question->port));
}

static struct decision decide_url(struct pool *pool, const struct rules *rules,
				  const struct question *question, const struct net_address *found)
{
	const struct url *const url = question->url;
	struct decision decision = { .action = ACTION_ALLOW,
				     .what = url_format(pool, url),
				     .address = url->address,
				     .port = url->host.port };
	if (question->purpose == PURPOSE_AI)
		decision.what = pool_printf(pool, "%s %s", question->method, decision.what);
	bool is_granted = false;
	VECTOR_EACH(prefix, &rules->prefixes)
		is_granted |= question->purpose == PURPOSE_FETCH && url_within(url, prefix);
	VECTOR_EACH(route, &rules->routes)
		is_granted |= question->purpose == PURPOSE_AI && url_within(url, &route->url);
	if (!is_granted)
		return deny(decision.what,
			    question->purpose == PURPOSE_AI
				    ? "it is not under the route's url"
				    : pool_printf(pool, "--allow-fetch %s allows it",
						  text_shell_quote(pool, decision.what)));
	/* The policy itself has named such an address. */
	if (text_equal(url->host.name, "localhost"))
		decision.address = loopback;
	return url->is_address || text_equal(url->host.name, "localhost")
		       ? decision
		       : place_name(pool, rules, url->host.name, decision, found);
}

static struct decision decide_by_policy(struct pool *pool, const struct rules *rules,
					const struct question *question,
					const struct net_address *found)
{
	switch (question->purpose) {
	case PURPOSE_NAME:
	case PURPOSE_TCP:
		return decide_tcp(pool, rules, question, found);
	case PURPOSE_HOST_PORT:
	case PURPOSE_PUBLISH:
		return decide_port(pool, rules, question);
	case PURPOSE_FETCH:
	case PURPOSE_AI:
		return decide_url(pool, rules, question, found);
	}
	return deny("", "it has no known purpose");
}

static const char *find_destination(struct pool *pool, const struct rules *rules,
				    const struct question *question)
{
	char name[NET_NAME_MAX + 1];
	struct error impossible;
	if (question->purpose == PURPOSE_TCP &&
	    net_name_parse(question->name, strlen(question->name), name, &impossible) == 0)
		return destination_of_host(pool, rules->destinations, name, question->port).id;
	if (question->purpose == PURPOSE_FETCH)
		return destination_of_host(pool, rules->destinations, question->url->host.name,
					   question->url->host.port)
			.id;
	VECTOR_EACH(route, &rules->routes)
		if (question->purpose == PURPOSE_AI && url_within(question->url, &route->url))
			return destination_route_id(pool, route->name);
	return destination_of_host_port(pool, question->port).id;
}

struct decision decide(struct pool *pool, const struct rules *rules,
		       const struct question *question, const struct net_address *found)
{
	struct decision decision = decide_by_policy(pool, rules, question, found);
	if (!rules->destinations || decision.action == ACTION_DENY ||
	    question->purpose == PURPOSE_NAME)
		return decision;
	decision.destination = find_destination(pool, rules, question);
	if (!rules->destination || text_equal(decision.destination, rules->destination))
		return decision;
	return deny(decision.what,
		    pool_printf(pool,
				"this command talks to %s, and may reach no second destination; "
				"list both hosts in one [dest.NAME] if they are one party",
				rules->destination + (rules->destination[0] == ':')));
}
