/* sbxrun-gate's start. Only a supervisor runs it. */
#include <fcntl.h>
#include <jansson.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/packet.h"
#include "base/text.h"
#include "gate/ai/server.h"
#include "gate/anchors.h"
#include "gate/confine.h"
#include "gate/fetch/server.h"
#include "gate/net/listeners.h"
#include "gate/net/tunnel.h"
#include "gate/proxy.h"
#include "gate/service/authority.h"
#include "gate/service/server.h"
#include "gate/socket_helper.h"
#include "gate/transfer.h"
#include "policy/store.h"

enum {
	FILE_BYTES_MAX = 64 << 20,
	DRAIN_PATIENCE_MS = 500,
};

static int say(enum gate_kind kind, const char *hint)
{
	return gate_send((struct gate_message){ .kind = kind }, "", hint);
}

/* The gate may be killed after this, so what the job sent before it ended gets time to leave. */
static void on_flush(int fd, short what, void *context)
{
	struct gate *const gate = context;
	const uint64_t now_us = clock_now_us();
	(void)fd, (void)what;
	if (!gate->flush_deadline_us)
		gate->flush_deadline_us = clock_after_ms(now_us, DRAIN_PATIENCE_MS);
	if (now_us < gate->flush_deadline_us && tunnel_any_is_ending(gate)) {
		event_add(gate->flush, &(struct timeval){ .tv_usec = 1000 });
		return;
	}
	gate->flush_deadline_us = 0;
	say(GATE_FLUSHED, "");
}

/* The supervisor asks for a flush, or has gone. gate_tell() may have read the message already. */
static void on_control(int fd, short what, void *context)
{
	const struct gate *const gate = context;
	struct gate_message message;
	(void)what;
	const ssize_t size = recv(fd, &message, sizeof(message), MSG_DONTWAIT);
	if (size > 0)
		event_active(gate->flush, 0, 0);
	else if (size == 0 || errno != EAGAIN)
		_exit(0);
}

static bool makes_requests(const struct rules *rules)
{
	return rules->prefixes.count || rules->services.count || rules->routes.count;
}

static int read_settings(struct gate *gate, struct error *err)
{
	struct pool *const pool = gate->pool;
	struct bytes text;
	AUTO_CLOSE int fd = GATE_POLICY_FD;
	if (file_read_fd(pool, fd, "the policy", FILE_BYTES_MAX, &text, err) < 0 ||
	    policy_restore(pool, text, &gate->policy, err) < 0)
		return -1;
	gate->rules = (struct rules){ .net = net_rules_of(pool, &gate->policy),
				      .prefixes = url_prefixes_of(pool, &gate->policy),
				      .services = services_of(pool, &gate->policy),
				      .routes = routes_of(pool, &gate->policy) };
	if (service_server_init(gate, err) < 0 ||
	    (makes_requests(&gate->rules) && anchors_read(gate, err) < 0))
		return -1;
	return proxy_find(pool, &gate->rules, err);
}

static int receive_doors(struct gate *gate, uint64_t count, struct error *err)
{
	for (uint64_t i = 0; i < count; i++) {
		struct door door;
		struct packet_fds fds = { .count = 0 };
		if (packet_receive(GATE_CONTROL_FD, &door, sizeof(door), &fds, err) <= 0 ||
		    fds.count != 1)
			return error_set(err, 0, "the gate's sockets did not come");
		door.fd = fds.fds[0];
		VECTOR_PUSH(gate->pool, &gate->doors, door);
	}
	return 0;
}

/* The helper for names has a namespace to make, so only the first look-up waits for it. */
static int start_helpers(struct gate *gate, int namespace_fd, struct error *err)
{
	const struct rules *const rules = &gate->rules;
	gate->jail_helper_fd = gate->names_helper_fd = -1;
	if ((rules->net.allow.count || rules->net.ask.count || rules->services.count) &&
	    (gate->names_helper_fd = socket_helper_start(namespace_fd, HELPER_AT_NAMES, err)) < 0)
		return -1;
	if (!rules->net.published.count)
		return 0;
	gate->jail_helper_fd = socket_helper_start(namespace_fd, HELPER_IN_JAIL, err);
	if (gate->jail_helper_fd < 0)
		return -1;
	return policy_has_landlock_walls(&gate->policy)
		       ? 0
		       : socket_helper_wait(gate->jail_helper_fd, NULL, err);
}

static int start(struct gate *gate, struct error *err)
{
	struct gate_message message;
	struct packet_fds fds = { .count = 0 };
	if (packet_receive(GATE_CONTROL_FD, &message, sizeof(message), &fds, err) <= 0 ||
	    message.kind != GATE_NAMESPACE || fds.count != 1)
		return error_set(err, 0, "no jail came");
	gate->is_audited = message.is_granted;
	if (message.serves_one) {
		gate->destinations = destinations_of(gate->pool, &gate->policy);
		gate->rules.destinations = &gate->destinations;
		if (message.what[0])
			gate->rules.destination =
				pool_strndup(gate->pool, message.what, sizeof(message.what));
	}
	const int result = start_helpers(gate, fds.fds[0], err);
	packet_close_fds(&fds);
	if (result < 0 || receive_doors(gate, message.amount, err) < 0)
		return -1;

	gate->events = gate_need(event_base_new());
	gate->flush = gate_event(gate, -1, 0, on_flush, gate);
	event_add(gate_event(gate, GATE_CONTROL_FD, EV_READ | EV_PERSIST, on_control, gate), NULL);
	json_object_seed(0);
	const bool has_fetch = gate->rules.prefixes.count, has_ai = gate->rules.routes.count;
	if (listeners_open(gate, err) < 0 ||
	    (makes_requests(&gate->rules) && transfer_init(gate, err) < 0) ||
	    (has_fetch && fetch_server_open(gate, err) < 0) ||
	    (has_ai && ai_server_open(gate, err) < 0))
		return -1;
	/* A gate for one destination does not serve them all. */
	VECTOR_EACH(door, &gate->doors)
		fd_close(&door->fd);
	gate->doors.count = 0;
	return confine_gate(err);
}

int main(int argc, char **argv)
{
	static struct pool pool;
	static struct gate gate = { .pool = &pool };
	struct error err;
	if (argc > 3 && text_equal(argv[1], PACKAGE_VERSION) &&
	    text_equal(argv[2], GATE_AUTHORITY_MODE))
		_exit(authority_main(argv + 3));
	if (argc != 2 || !text_equal(argv[1], PACKAGE_VERSION)) {
		fputs(GATE_PROGRAM ": only sbxrun " PACKAGE_VERSION
				   " starts this program; see sbxrun-gate(7)\n",
		      stderr);
		say(GATE_FAILED,
		    GATE_PROGRAM " is of another release than sbxrun; install both again");
		return EXIT_REFUSED;
	}
	signal(SIGPIPE, SIG_IGN);
	/* An older kernel names a program that is run by descriptor after its number. */
	prctl(PR_SET_NAME, GATE_PROGRAM, 0, 0, 0);
	if (read_settings(&gate, &err) < 0 || start(&gate, &err) < 0) {
		say(GATE_FAILED, err.text);
		_exit(EXIT_REFUSED);
	}
	_exit(say(GATE_READY, "") < 0 || event_base_dispatch(gate.events) < 0 ? EXIT_REFUSED : 0);
}
