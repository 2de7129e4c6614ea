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

struct listeners {
	struct gate *gate;
	struct strings names; /* the Nth has the address FIRST_NAME_ADDRESS + N */
	char last_denied[NET_NAME_MAX + 1];
};

struct listener {
	struct gate *gate;
	struct question question;
};

static void on_connection(void *context, int fd)
{
	const struct listener *const listener = context;
	tunnel_open(listener->gate, fd, &listener->question);
}

static int open_listener(struct gate *gate, in_addr_t address, uint16_t port,
			 struct question question, struct error *err)
{
	const int fd = gate_listen(gate, question.purpose != PURPOSE_PUBLISH, SOCK_STREAM, address,
				   port, err);
	if (fd < 0)
		return -1;
	struct listener *const listener = pool_alloc(gate->pool, sizeof(*listener));
	*listener = (struct listener){ gate, question };
	gate_accept(gate, fd, on_connection, listener);
	return 0;
}

/* A port that one of the jail's own servers has taken on all addresses stays that server's. */
static void open_name(struct gate *gate, const char *name, in_addr_t address)
{
	AUTO_POOL struct pool pool = { 0 };
	struct VECTOR(uint16_t) ports = { 0 };
	VECTOR_EACH(host, &gate->rules.net.allow) {
		const uint16_t wanted[] = { host->port ? host->port : 80,
					    host->port ? host->port : 443 };
		for (size_t i = 0; net_host_has_name(host, name) && i < ARRAY_SIZE(wanted); i++) {
			bool is_new = true;
			VECTOR_EACH(port, &ports)
				is_new &= *port != wanted[i];
			if (is_new)
				VECTOR_PUSH(&pool, &ports, wanted[i]);
		}
	}
	VECTOR_EACH(port, &ports) {
		struct error err;
		if (open_listener(gate, address, *port,
				  (struct question){
					  .purpose = PURPOSE_TCP, .name = name, .port = *port },
				  &err) < 0)
			gate_deny(gate, SERVICE_NET, pool_printf(&pool, "%s:%u", name, *port),
				  err.text);
	}
}

/* Returns 0 if there are too many names. */
static in_addr_t find_address(struct listeners *listeners, const char *name)
{
	size_t index = 0;
	while (index < listeners->names.count && !text_equal(listeners->names.items[index], name))
		index++;
	if (index == NAMES_MAX)
		return 0;
	const in_addr_t address = htonl(FIRST_NAME_ADDRESS + (uint32_t)index);
	if (index == listeners->names.count) {
		VECTOR_PUSH(listeners->gate->pool, &listeners->names,
			    pool_strdup(listeners->gate->pool, name));
		open_name(listeners->gate, listeners->names.items[index], address);
	}
	return address;
}

static int answer(struct listeners *listeners, struct evdns_server_request *request)
{
	AUTO_POOL struct pool pool = { 0 };
	if (request->nquestions != 1)
		return DNS_ERR_FORMAT;
	const struct evdns_server_question *const asked = request->questions[0];
	const struct decision decision =
		decide(&pool, &listeners->gate->rules,
		       &(struct question){ .purpose = PURPOSE_NAME, .name = asked->name }, NULL);
	if (decision.action == ACTION_DENY) {
		/* A client asks for both families, and many look up their own address. */
		const bool is_twin = asked->type == EVDNS_TYPE_AAAA &&
				     text_equal(listeners->last_denied, decision.what);
		if (!is_twin && asked->type != EVDNS_TYPE_PTR)
			gate_deny(listeners->gate, SERVICE_NET, decision.what, decision.hint);
		snprintf(listeners->last_denied, sizeof(listeners->last_denied), "%s",
			 decision.what);
		return DNS_ERR_NOTEXIST;
	}
	if (asked->type != EVDNS_TYPE_A)
		return DNS_ERR_NONE;
	const in_addr_t address = find_address(listeners, decision.lookup);
	if (!address) {
		gate_deny(listeners->gate, SERVICE_NET, decision.what,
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

/* The kernel has refused the connection already. This only finds out that it was tried. */
static void on_attempt(int fd, short what, void *context)
{
	const struct listeners *const listeners = context;
	AUTO_POOL struct pool pool = { 0 };
	struct {
		struct iphdr ip;
		struct tcphdr tcp;
	} packet;
	(void)what;
	if (recv(fd, &packet, sizeof(packet), MSG_DONTWAIT) != sizeof(packet))
		return;
	const uint32_t index = ntohl(packet.ip.daddr) - FIRST_NAME_ADDRESS;
	if (index >= listeners->names.count)
		return;
	const struct decision decision =
		decide(&pool, &listeners->gate->rules,
		       &(struct question){ .purpose = PURPOSE_TCP,
					   .name = listeners->names.items[index],
					   .port = ntohs(packet.tcp.dest) },
		       NULL);
	if (decision.action == ACTION_DENY)
		gate_deny(listeners->gate, SERVICE_NET, decision.what, decision.hint);
}

int listeners_open(struct gate *gate, int watch_fd, struct error *err)
{
	const in_addr_t loopback = htonl(INADDR_LOOPBACK);
	VECTOR_EACH(ports, &gate->rules.net.host_ports)
		if (open_listener(
			    gate, loopback, ports->jail,
			    (struct question){ .purpose = PURPOSE_HOST_PORT, .port = ports->host },
			    err) < 0)
			return error_prefix(err, "net.host-port");
	VECTOR_EACH(ports, &gate->rules.net.published) {
		if (open_listener(
			    gate, loopback, ports->host,
			    (struct question){ .purpose = PURPOSE_PUBLISH, .port = ports->jail },
			    err) == 0)
			continue;
		error_add_context(err, "net.publish");
		return error_fix(err, "choose another with --publish HOST_PORT:%u", ports->jail);
	}

	struct listeners *const listeners = pool_alloc(gate->pool, sizeof(*listeners));
	listeners->gate = gate;
	const int fd = gate_listen(gate, true, SOCK_DGRAM, inet_addr(NET_RESOLVER_ADDRESS),
				   NET_RESOLVER_PORT, err);
	if (fd < 0)
		return -1;
	gate_need(evdns_add_server_port_with_base(gate->events, fd, 0, on_query, listeners));
	if (watch_fd >= 0)
		event_add(gate_need(event_new(gate->events, watch_fd, EV_READ | EV_PERSIST,
					      on_attempt, listeners)),
			  NULL);
	return 0;
}
