#include "gate/net/listeners.h"

#include "gate/net/resolver.h"
#include "gate/net/tunnel.h"

static void serve(struct gate *gate, const struct net_address *address, uint16_t port,
		  struct question question)
{
	const struct door door = { question.purpose != PURPOSE_PUBLISH, SOCK_STREAM, *address, port,
				   -1 };
	const int fd = gate_take_door(gate, &door);
	if (fd >= 0)
		gate_serve_socket(gate, fd, question, tunnel_open);
}

int listeners_open(struct gate *gate, struct error *err)
{
	VECTOR_EACH(ports, &gate->rules.net.host_ports) {
		const struct question to_host = { .purpose = PURPOSE_HOST_PORT,
						  .port = ports->host };
		serve(gate, &door_loopback, ports->jail, to_host);
		serve(gate, &door_loopback_ipv6, ports->jail, to_host);
	}
	VECTOR_EACH(ports, &gate->rules.net.published) {
		const struct question to_jail = { .purpose = PURPOSE_PUBLISH, .port = ports->jail };
		serve(gate, &door_loopback, ports->host, to_jail);
	}
	return resolver_open(gate, err);
}
