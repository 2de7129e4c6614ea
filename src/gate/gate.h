/* sbxrun-gate: a jail's one way to the network. This is what its parts share. */
#pragma once

#include <event2/event.h>
#include <netinet/in.h>

#include "base/file.h"
#include "gate/decide.h"
#include "gate/protocol.h"

struct gate {
	struct pool *pool;
	struct policy policy;
	struct destinations destinations;
	struct rules rules;
	struct event_base *events;
	struct event *flush; /* answers GATE_FLUSH, after all else that is ready */
	int helper_fd;
	bool is_audited;
	struct bytes authorities; /* the CA certificates of $SSL_CERT_FILE, if it is set */
	struct transfers *transfers;
	size_t connections;
};

enum {
	GATE_CONNECTIONS_MAX = 4096,
};

/* A zeroed object whose first member is a pool that holds it, and all else that it owns. */
void *gate_new(size_t size);
void gate_free(void *object);

/* Ends the gate, for what it cannot go on without. */
void *gate_need(void *pointer);

/* A non-blocking IPv4 socket in the jail's network namespace, or -1 with errno. */
int gate_socket_in_jail(const struct gate *gate, int type);

/* Binds such a socket, or a new one on the host, and listens unless it is for datagrams. */
int gate_listen(const struct gate *gate, bool is_in_jail, int type, in_addr_t address,
		uint16_t port, struct error *err);

/* Calls `accepted` with each new connection, which it must count in gate->connections. */
void gate_accept(struct gate *gate, int listen_fd, void (*accepted)(void *context, int fd),
		 void *context);

/* Tells the supervisor, and returns its answer. */
struct gate_message gate_tell(struct gate *gate, struct gate_message message, const char *what,
			      const char *hint);

void gate_deny(struct gate *gate, enum gate_service service, const char *what, const char *hint);
