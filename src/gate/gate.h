/* sbxrun-gate: a jail's one way to the network. This is what its parts share. */
#pragma once

#include <curl/curl.h>
#include <event2/event.h>
#include <netinet/in.h>
#include <sys/queue.h>

#include "base/file.h"
#include "gate/decide.h"
#include "gate/door.h"
#include "gate/protocol.h"

struct gate {
	struct pool *pool;
	struct policy policy;
	struct destinations destinations;
	struct rules rules;
	struct event_base *events;
	struct event *flush;	    /* answers GATE_FLUSH, after all else that is ready */
	uint64_t flush_deadline_us; /* 0 unless that waits for tunnels */
	LIST_HEAD(, tunnel) tunnels;
	/* The channels to the socket helpers, or -1: for published ports, and for names. */
	int jail_helper_fd, names_helper_fd;
	struct doors doors; /* from the supervisor; `fd` is -1 once one is taken */
	bool is_audited;
	struct anchors *anchors;
	struct service_server *service_server;
	struct ai_server *ai_server;
	CURLM *curl;
	size_t connections;
};

/* Makes a zeroed object whose first member is a pool. The object lives in that pool itself. */
void *gate_new(size_t size);
void gate_free(void *object);

/* Returns the result of an allocation, or ends the gate if it is NULL. */
void *gate_need(void *pointer);

/* Makes an event, which is not yet added to the loop. */
struct event *gate_event(const struct gate *gate, int fd, int what, event_callback_fn callback,
			 void *context);

/* The socket of such a door if the supervisor has opened one, or -1. */
int gate_take_door(const struct gate *gate, const struct door *wanted);

/* Takes the door at that place, or else opens one for TCP, on the host or at a name's address. */
int gate_listen(const struct gate *gate, bool is_in_jail, int type, in_addr_t address,
		uint16_t port, struct error *err);

/*
 * Takes over a connection. When it closes that, it subtracts it from gate->connections. The
 * question and its name last only as long as the listener.
 */
typedef void gate_handler(struct gate *gate, int fd, const struct question *question);

/* Listens in the jail, or for PURPOSE_PUBLISH on the host, and hands each connection on. */
int gate_serve(struct gate *gate, in_addr_t address, uint16_t port, struct question question,
	       gate_handler *handler, struct error *err);

struct gate_listener {
	struct gate *gate;
	struct question question;
	gate_handler *handler;
	struct event *event;
	uint64_t used_us; /* when the last connection came, or 0 */
};

/* As gate_serve(), for a listener that may end before the gate does. NULL if it fails. */
struct gate_listener *gate_open_listener(struct gate *gate, in_addr_t address, uint16_t port,
					 struct question question, gate_handler *handler,
					 struct error *err);
/* The same, for a socket that listens already. */
struct gate_listener *gate_serve_socket(struct gate *gate, int fd, struct question question,
					gate_handler *handler);
void gate_close_listener(struct gate_listener *listener);

/* Sends a message that gets no answer. */
int gate_send(struct gate_message message, const char *what, const char *hint);

/* Sends a message to the supervisor, and waits for its answer. */
struct gate_message gate_tell(struct gate *gate, struct gate_message message, const char *what,
			      const char *hint);

/* Puts a denial in the report and the audit log. */
void gate_deny(struct gate *gate, enum gate_service service, const char *what, const char *hint);
