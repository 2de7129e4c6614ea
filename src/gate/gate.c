#include "gate/gate.h"

#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/packet.h"
#include "gate/socket_helper.h"

enum {
	CONNECTIONS_MAX = DOOR_BACKLOG
};

void *gate_new(size_t size)
{
	struct pool pool = { 0 };
	struct pool *const object = pool_alloc(&pool, size);
	*object = pool;
	return object;
}

void gate_free(void *object)
{
	struct pool pool = *(struct pool *)object;
	pool_free(&pool);
}

void *gate_need(void *pointer)
{
	if (!pointer)
		_exit(EXIT_REFUSED);
	return pointer;
}

struct event *gate_event(const struct gate *gate, int fd, int what, event_callback_fn callback,
			 void *context)
{
	return gate_need(event_new(gate->events, fd, (short)what, callback, context));
}

int gate_take_door(const struct gate *gate, const struct door *wanted)
{
	VECTOR_EACH(door, &gate->doors)
		if (door->is_in_jail == wanted->is_in_jail && door->type == wanted->type &&
		    door->port == wanted->port &&
		    memcmp(&door->address, &wanted->address, sizeof(door->address)) == 0)
			return fd_take(&door->fd);
	return -1;
}

int gate_listen(const struct gate *gate, bool is_in_jail, int type, in_addr_t address,
		uint16_t port, struct error *err)
{
	struct door door = { is_in_jail, type, { .family = AF_INET }, port, -1 };
	memcpy(door.address.bytes, &address, sizeof(address));
	const int taken_fd = gate_take_door(gate, &door);
	if (taken_fd >= 0)
		return taken_fd;
	if (is_in_jail && policy_has_landlock_walls(&gate->policy))
		return door_share(&door, gate->names_helper_fd, err);
	AUTO_CLOSE int fd = is_in_jail ? socket_helper_ask(gate->names_helper_fd, AF_INET)
				       : socket(AF_INET, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	door.fd = fd;
	return door_listen(&door, err) < 0 ? -1 : fd_take(&fd);
}

static void on_connections(int listen_fd, short what, void *context)
{
	struct gate_listener *const listener = context;
	struct gate *const gate = listener->gate;
	(void)what;
	listener->used_us = clock_now_us();
	for (int fd; (fd = door_accept(listen_fd)) >= 0;) {
		if (gate->connections < CONNECTIONS_MAX) {
			gate->connections++;
			listener->handler(gate, fd, &listener->question);
		} else {
			gate_deny(gate, SERVICE_NET, "a connection",
				  "too many are open at once; close some");
			close(fd);
		}
	}
	/* When descriptors run out, the socket stays ready. Without a pause the loop would spin. */
	if (errno != EAGAIN)
		usleep(1000);
}

struct gate_listener *gate_open_listener(struct gate *gate, in_addr_t address, uint16_t port,
					 struct question question, gate_handler *handler,
					 struct error *err)
{
	const int fd = gate_listen(gate, question.purpose != PURPOSE_PUBLISH, SOCK_STREAM, address,
				   port, err);
	return fd < 0 ? NULL : gate_serve_socket(gate, fd, question, handler);
}

struct gate_listener *gate_serve_socket(struct gate *gate, int fd, struct question question,
					gate_handler *handler)
{
	struct gate_listener *const listener = gate_need(malloc(sizeof(*listener)));
	*listener = (struct gate_listener){
		.gate = gate,
		.question = question,
		.handler = handler,
		.event = gate_event(gate, fd, EV_READ | EV_PERSIST, on_connections, listener),
	};
	event_add(listener->event, NULL);
	return listener;
}

void gate_close_listener(struct gate_listener *listener)
{
	const int fd = event_get_fd(listener->event);
	event_free(listener->event);
	close(fd);
	free(listener);
}

int gate_serve(struct gate *gate, in_addr_t address, uint16_t port, struct question question,
	       gate_handler *handler, struct error *err)
{
	return gate_open_listener(gate, address, port, question, handler, err) ? 0 : -1;
}

int gate_send(struct gate_message message, const char *what, const char *hint)
{
	snprintf(message.what, sizeof(message.what), "%s", what);
	snprintf(message.hint, sizeof(message.hint), "%s", hint);
	return packet_send(GATE_CONTROL_FD, &message, sizeof(message), NULL, ERROR_IGNORED);
}

struct gate_message gate_tell(struct gate *gate, struct gate_message message, const char *what,
			      const char *hint)
{
	if (gate_send(message, what, hint) < 0)
		_exit(0);
	while (packet_receive(GATE_CONTROL_FD, &message, sizeof(message), NULL, ERROR_IGNORED) >
	       0) {
		if (message.kind == GATE_ANSWER)
			return message;
		/* The only other message is GATE_FLUSH. */
		event_active(gate->flush, 0, 0);
	}
	_exit(0);
}

void gate_deny(struct gate *gate, enum gate_service service, const char *what, const char *hint)
{
	gate_tell(gate, (struct gate_message){ .kind = GATE_DENIED, .service = service }, what,
		  hint);
}
