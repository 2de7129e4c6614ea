#include "gate/net/resolver.h"

#include <arpa/inet.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>

#include "base/cleanup.h"
#include "base/dns.h"
#include "gate/net/names.h"
#include "gate/socket_helper.h"

struct resolver {
	struct gate *gate;
	struct names names;
	struct dns_query query;
	bool has_met_helper;
	const char *failure; /* of the helper */
};

/* Reports a connection to a port where the gate does not listen. */
static void on_attempt(int fd, short what, void *context)
{
	const struct resolver *const resolver = context;
	AUTO_POOL struct pool pool = { 0 };
	struct {
		struct iphdr ip;
		struct tcphdr tcp;
	} packet;
	(void)what;
	if (recv(fd, &packet, sizeof(packet), MSG_DONTWAIT) != sizeof(packet))
		return;
	const char *const name = names_find_text(&resolver->names, packet.ip.daddr);
	if (!name)
		return;
	const struct question question = { .purpose = PURPOSE_TCP,
					   .name = name,
					   .port = ntohs(packet.tcp.dest) };
	const struct decision decision = decide(&pool, &resolver->gate->rules, &question, NULL);
	if (decision.action == ACTION_DENY &&
	    !services_find(&resolver->gate->rules.services, name, question.port))
		gate_deny(resolver->gate, SERVICE_NET, decision.what, decision.hint);
}

/* Returns why names can have no address, or NULL. */
static const char *meet_helper(struct resolver *resolver)
{
	struct gate *const gate = resolver->gate;
	int watch_fd = gate->names_helper_fd;
	struct error err;
	if (resolver->has_met_helper)
		return resolver->failure;
	resolver->has_met_helper = true;
	if (!policy_has_landlock_walls(&gate->policy) &&
	    socket_helper_wait(gate->names_helper_fd, &watch_fd, &err) < 0)
		resolver->failure = pool_strdup(gate->pool, err.text);
	else if (watch_fd >= 0)
		event_add(gate_event(gate, watch_fd, EV_READ | EV_PERSIST, on_attempt, resolver),
			  NULL);
	return resolver->failure;
}

static void answer(struct resolver *resolver, int fd)
{
	AUTO_POOL struct pool pool = { 0 };
	struct gate *const gate = resolver->gate;
	const struct dns_query *const query = &resolver->query;
	const struct question question = { .purpose = PURPOSE_NAME, .name = query->name };
	const struct decision decision = decide(&pool, &gate->rules, &question, NULL);
	const bool is_denied = decision.action == ACTION_DENY;
	const char *const unserved = dns_describe_unserved(&pool, query);
	if (unserved)
		gate_deny(gate, SERVICE_NET, unserved, DNS_UNSERVED_HINT);
	else if (is_denied && !query->is_quiet)
		gate_deny(gate, SERVICE_NET, decision.what, decision.hint);
	if (is_denied || query->type != ns_t_a) {
		dns_answer(fd, query, is_denied ? ns_r_nxdomain : ns_r_noerror, NULL);
		return;
	}

	const char *why = meet_helper(resolver);
	const in_addr_t address =
		why ? 0 : names_find_address(&pool, &resolver->names, decision.lookup, &why);
	if (!address)
		gate_deny(gate, SERVICE_NET, decision.what, why);
	dns_answer(fd, query, address ? ns_r_noerror : ns_r_servfail, address ? &address : NULL);
}

static void on_queries(int fd, short what, void *context)
{
	struct resolver *const resolver = context;
	(void)what;
	for (int i = 0, result; i < DNS_BATCH && (result = dns_receive(fd, &resolver->query)) >= 0;
	     i++)
		if (result)
			answer(resolver, fd);
}

int resolver_open(struct gate *gate, struct error *err)
{
	struct door door = { true, SOCK_DGRAM, { .family = AF_INET }, NET_RESOLVER_PORT, -1 };
	inet_pton(AF_INET, NET_RESOLVER_ADDRESS, door.address.bytes);
	const int fd = gate_take_door(gate, &door);
	if (fd < 0)
		return error_set(err, 0, "the resolver's socket did not come");
	struct resolver *const resolver = pool_alloc(gate->pool, sizeof(*resolver));
	resolver->gate = resolver->names.gate = gate;
	event_add(gate_event(gate, fd, EV_READ | EV_PERSIST, on_queries, resolver), NULL);
	return 0;
}
