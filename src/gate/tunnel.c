#include "gate/tunnel.h"

#include <event2/buffer.h>
#include <fcntl.h>

#include "base/cleanup.h"
#include "gate/passage.h"
#include "gate/screen.h"

enum {
	PIPE_BYTES = 1 << 20,
	SCREENED_BYTES = 64 << 10,
	RELENT_US = 50000,
};

/* One direction. While it holds bytes it reads no more, so a slow reader slows the writer. */
struct flow {
	struct tunnel *tunnel;
	int from_fd, to_fd;
	struct event *readable, *writable;
	int pipe_fds[2]; /* made on first need; the bytes never enter this process */
	size_t piped;
	bool is_enlarged, has_ended;
};

struct tunnel {
	struct pool pool;
	struct gate *gate;
	struct question question;
	int client_fd, server_fd;
	struct flow out, back;
	struct screen screen;
	struct evbuffer *held; /* of `out`: read for the screen, and not yet sent */
	uint64_t sent;
};

static void close_flow(struct flow *flow)
{
	if (flow->readable) {
		event_free(flow->readable);
		event_free(flow->writable);
		fd_close(&flow->pipe_fds[0]);
		fd_close(&flow->pipe_fds[1]);
	}
}

/* A reset, so that neither side takes a broken stream for a whole one. */
static void close_tunnel(struct tunnel *tunnel, bool is_broken)
{
	const struct linger at_once = { .l_onoff = is_broken };
	close_flow(&tunnel->out);
	close_flow(&tunnel->back);
	if (is_broken) {
		setsockopt(tunnel->client_fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
		setsockopt(tunnel->server_fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
	}
	fd_close(&tunnel->client_fd);
	fd_close(&tunnel->server_fd);
	if (tunnel->held)
		evbuffer_free(tunnel->held);
	screen_free(&tunnel->screen);
	tunnel->gate->connections--;
	gate_free(tunnel);
}

static bool is_screened(const struct flow *flow)
{
	const struct tunnel *const tunnel = flow->tunnel;
	return flow == &tunnel->out && tunnel->screen.name && tunnel->screen.state != SCREEN_OPEN;
}

static size_t cleared_in(const struct flow *flow)
{
	const struct tunnel *const tunnel = flow->tunnel;
	return flow == &tunnel->out ? (size_t)(tunnel->screen.cleared - tunnel->sent) : 0;
}

/* These two return a count, 0 at the end of the stream, or -1 with errno. */
static ssize_t read_screened(struct tunnel *tunnel)
{
	char data[SCREENED_BYTES];
	const ssize_t count = read(tunnel->client_fd, data, sizeof(data));
	if (count <= 0)
		return count;
	screen_feed(&tunnel->screen, data, (size_t)count);
	/* A head is held until it is whole, and the parser does not count empty lines before one.
	 */
	errno = ENOBUFS;
	return evbuffer_get_length(tunnel->held) > (size_t)2 * SCREENED_BYTES ||
			       evbuffer_add(tunnel->held, data, (size_t)count) < 0
		       ? -1
		       : count;
}

static ssize_t read_piped(struct flow *flow)
{
	if (flow->pipe_fds[0] < 0 && pipe2(flow->pipe_fds, O_NONBLOCK | O_CLOEXEC) < 0)
		return -1;
	const ssize_t count =
		splice(flow->from_fd, NULL, flow->pipe_fds[1], NULL, PIPE_BYTES, SPLICE_F_NONBLOCK);
	flow->piped = count > 0 ? (size_t)count : 0;
	/* A user's large pipes are limited, so only a stream that fills its pipe gets one. */
	if (!flow->is_enlarged && flow->piped >= SCREENED_BYTES) {
		flow->is_enlarged = true;
		fcntl(flow->pipe_fds[1], F_SETPIPE_SZ, PIPE_BYTES);
	}
	return count;
}

/* Returns 0, or -1 with errno, which is EAGAIN while some is left. */
static int write_held(struct flow *flow)
{
	struct tunnel *const tunnel = flow->tunnel;
	for (size_t size; (size = cleared_in(flow));) {
		const int count = evbuffer_write_atmost(tunnel->held, flow->to_fd, (ssize_t)size);
		if (count < 0)
			return -1;
		tunnel->sent += (size_t)count;
	}
	while (flow->piped) {
		const ssize_t count = splice(flow->pipe_fds[0], NULL, flow->to_fd, NULL,
					     flow->piped, SPLICE_F_NONBLOCK);
		if (count < 0)
			return -1;
		flow->piped -= (size_t)count;
	}
	return 0;
}

static void report_refusal(struct tunnel *tunnel)
{
	const struct screen *const screen = &tunnel->screen;
	struct pool *const pool = &tunnel->pool;
	gate_deny(tunnel->gate, SERVICE_NET,
		  pool_printf(pool, "%s:%u", screen->name, tunnel->question.port),
		  screen->asked[0] ? pool_printf(pool,
						 "%s, %s; connect to that one by its own name, "
						 "which --allow-host allows",
						 screen->why, screen->asked)
				   : screen->why);
}

/* Reads once, unless it still holds something. False if the tunnel has to be broken off. */
static bool take_in(struct flow *flow, short what)
{
	struct tunnel *const tunnel = flow->tunnel;
	if (what & EV_TIMEOUT)
		screen_relent(&tunnel->screen);
	if (!(what & EV_READ))
		return true;
	const ssize_t count = is_screened(flow) ? read_screened(tunnel) : read_piped(flow);
	flow->has_ended = count == 0;
	if (flow->has_ended && is_screened(flow))
		screen_relent(&tunnel->screen);
	if (tunnel->screen.state != SCREEN_REFUSED)
		return count >= 0 || errno == EAGAIN;
	report_refusal(tunnel);
	return false;
}

static void on_ready(int fd, short what, void *context)
{
	struct flow *const flow = context;
	struct tunnel *const tunnel = flow->tunnel;
	(void)fd;
	if (!take_in(flow, what)) {
		close_tunnel(tunnel, true);
		return;
	}
	const int code = write_held(flow) < 0 ? errno : 0;
	if (code == EAGAIN) {
		event_del(flow->readable);
		event_add(flow->writable, NULL);
		return;
	}

	/* A server that has stopped reading may have said why, and that is still on its way back.
	 */
	if (code && flow == &tunnel->back) {
		close_tunnel(tunnel, true);
	} else if (code || flow->has_ended) {
		flow->has_ended = true;
		flow->piped = 0;
		event_del(flow->readable);
		shutdown(flow->to_fd, SHUT_WR);
		const struct flow *const other =
			flow == &tunnel->out ? &tunnel->back : &tunnel->out;
		if (other->has_ended && !event_pending(other->writable, EV_WRITE, NULL))
			close_tunnel(tunnel, false);
	} else if (is_screened(flow) && tunnel->screen.state == SCREEN_UNKNOWN &&
		   tunnel->screen.fed > tunnel->sent) {
		event_add(flow->readable, &(struct timeval){ .tv_usec = RELENT_US });
	} else {
		event_add(flow->readable, NULL);
		event_remove_timer(flow->readable);
	}
}

static void open_flow(struct tunnel *tunnel, struct flow *flow, int from_fd, int to_fd)
{
	struct event_base *const events = tunnel->gate->events;
	*flow = (struct flow){
		.tunnel = tunnel,
		.from_fd = from_fd,
		.to_fd = to_fd,
		.readable =
			gate_need(event_new(events, from_fd, EV_READ | EV_PERSIST, on_ready, flow)),
		.writable = gate_need(event_new(events, to_fd, EV_WRITE, on_ready, flow)),
		.pipe_fds = { -1, -1 },
	};
	event_add(flow->readable, NULL);
}

static void on_passage(void *context, const struct passage_end *end)
{
	struct tunnel *const tunnel = context;
	tunnel->server_fd = end->fd;
	if (end->fd < 0) {
		close_tunnel(tunnel, true);
		return;
	}
	open_flow(tunnel, &tunnel->out, tunnel->client_fd, tunnel->server_fd);
	open_flow(tunnel, &tunnel->back, tunnel->server_fd, tunnel->client_fd);
}

/* It dials at once, without waiting for the client's first bytes: the server may speak first. */
void tunnel_open(struct gate *gate, int client_fd, const struct question *question)
{
	struct tunnel *const tunnel = gate_new(sizeof(*tunnel));
	gate->connections++;
	tunnel->gate = gate;
	tunnel->question = *question;
	tunnel->client_fd = client_fd;
	if (question->purpose == PURPOSE_TCP) {
		screen_init(&tunnel->screen, question->name);
		tunnel->held = gate_need(evbuffer_new());
	}
	passage_open(gate, question, on_passage, tunnel);
}
