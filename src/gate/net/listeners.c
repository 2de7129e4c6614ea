#include "gate/net/listeners.h"

#include <arpa/inet.h>
#include <event2/dns.h>
#include <event2/dns_struct.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "gate/net/tunnel.h"
#include "gate/socket_helper.h"

enum {
	NAMES_MAX = 1024,
	TTL_SECONDS = 3600,
};

struct resolver {
	struct gate *gate;
	struct strings names; /* the Nth has the address FIRST_NAME_ADDRESS + N */
	char last_denied[NET_NAME_MAX + 1];
};

/* Listens on each allowed port of a name, unless one of the jail's own servers has taken it. */
static void open_name(struct gate *gate, const char *name, in_addr_t address)
{
	AUTO_POOL struct pool pool = { 0 };
	bool is_tried[UINT16_MAX + 1] = { false };
	VECTOR_EACH(host, &gate->rules.net.allow) {
		const uint16_t ports[] = { host->port ? host->port : 80,
					   host->port ? host->port : 443 };
		for (size_t i = 0; net_host_has_name(host, name) && i < ARRAY_SIZE(ports); i++) {
			const struct question question = { .purpose = PURPOSE_TCP,
							   .name = name,
							   .port = ports[i] };
			struct error err;
			if (!is_tried[ports[i]] &&
			    gate_serve(gate, address, ports[i], question, tunnel_open, &err) < 0)
				gate_deny(gate, SERVICE_NET,
					  pool_printf(&pool, "%s:%u", name, ports[i]), err.text);
			is_tried[ports[i]] = true;
		}
	}
}

/* The address of a name. A new name gets the next one and its listeners, or 0 if none is left. */
static in_addr_t find_address(struct resolver *resolver, const char *name)
{
	size_t index = 0;
	while (index < resolver->names.count && !text_equal(resolver->names.items[index], name))
		index++;
	if (index == NAMES_MAX)
		return 0;
	const in_addr_t address = htonl(FIRST_NAME_ADDRESS + (uint32_t)index);
	if (index == resolver->names.count) {
		VECTOR_PUSH(resolver->gate->pool, &resolver->names,
			    pool_strdup(resolver->gate->pool, name));
		open_name(resolver->gate, resolver->names.items[index], address);
	}
	return address;
}

static int answer(struct resolver *resolver, struct evdns_server_request *request)
{
	AUTO_POOL struct pool pool = { 0 };
	if (request->nquestions != 1)
		return DNS_ERR_FORMAT;
	const struct evdns_server_question *const asked = request->questions[0];
	const struct decision decision =
		decide(&pool, &resolver->gate->rules,
		       &(struct question){ .purpose = PURPOSE_NAME, .name = asked->name }, NULL);
	if (decision.action == ACTION_DENY) {
		/* Clients ask for A and AAAA, and many for their own PTR. One denial is enough. */
		const bool is_twin = asked->type == EVDNS_TYPE_AAAA &&
				     text_equal(resolver->last_denied, decision.what);
		if (!is_twin && asked->type != EVDNS_TYPE_PTR)
			gate_deny(resolver->gate, SERVICE_NET, decision.what, decision.hint);
		snprintf(resolver->last_denied, sizeof(resolver->last_denied), "%s", decision.what);
		return DNS_ERR_NOTEXIST;
	}
	if (asked->type != EVDNS_TYPE_A)
		return DNS_ERR_NONE;
	const in_addr_t address = find_address(resolver, decision.lookup);
	if (!address) {
		gate_deny(resolver->gate, SERVICE_NET, decision.what,
			  "a jail can use at most 1024 names");
		return DNS_ERR_SERVERFAILED;
	}
	evdns_server_request_add_a_reply(request, asked->name, 1, &address, TTL_SECONDS);
	return DNS_ERR_NONE;
}

static void on_query(struct evdns_server_request *request, void *context)
{
	if (evdns_server_request_respond(request, answer(context, request)) < 0)
		evdns_server_request_drop(request);
}

/* Reports a connection to a port where the gate does not listen. The kernel has refused it. */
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
	const uint32_t index = ntohl(packet.ip.daddr) - FIRST_NAME_ADDRESS;
	if (index >= resolver->names.count)
		return;
	const struct question question = { .purpose = PURPOSE_TCP,
					   .name = resolver->names.items[index],
					   .port = ntohs(packet.tcp.dest) };
	const struct decision decision = decide(&pool, &resolver->gate->rules, &question, NULL);
	if (decision.action == ACTION_DENY)
		gate_deny(resolver->gate, SERVICE_NET, decision.what, decision.hint);
}

int listeners_open(struct gate *gate, int watch_fd, struct error *err)
{
	const in_addr_t loopback = htonl(INADDR_LOOPBACK);
	VECTOR_EACH(ports, &gate->rules.net.host_ports) {
		const struct question to_host = { .purpose = PURPOSE_HOST_PORT,
						  .port = ports->host };
		if (gate_serve(gate, loopback, ports->jail, to_host, tunnel_open, err) < 0)
			return error_prefix(err, "net.host-port");
	}
	VECTOR_EACH(ports, &gate->rules.net.published) {
		const struct question to_jail = { .purpose = PURPOSE_PUBLISH, .port = ports->jail };
		if (gate_serve(gate, loopback, ports->host, to_jail, tunnel_open, err) == 0)
			continue;
		error_add_context(err, "net.publish");
		return error_fix(err, "choose another with --publish HOST_PORT:%u", ports->jail);
	}

	struct resolver *const resolver = pool_alloc(gate->pool, sizeof(*resolver));
	resolver->gate = gate;
	const int fd = gate_listen(gate, true, SOCK_DGRAM, inet_addr(NET_RESOLVER_ADDRESS),
				   NET_RESOLVER_PORT, err);
	if (fd < 0)
		return -1;
	gate_need(evdns_add_server_port_with_base(gate->events, fd, 0, on_query, resolver));
	if (watch_fd >= 0)
		event_add(gate_event(gate, watch_fd, EV_READ | EV_PERSIST, on_attempt, resolver),
			  NULL);
	return 0;
}
