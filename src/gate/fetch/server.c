#include "gate/fetch/server.h"

#include <arpa/inet.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>

#include "base/text.h"
#include "gate/fetch/frames.h"
#include "gate/transfer.h"

enum {
	BACKLOG_BYTES = 256 << 10
};

struct fetch {
	struct pool pool;
	struct gate *gate;
	struct bufferevent *client;
	struct event *deadline;
	struct transfer *transfer;
	struct url url;
	const char *location; /* of the reply that is being read, if it is a redirect */
	long status;
	uint64_t size, redirects;
	bool is_asked, has_ended;
};

static void drop_transfer(struct fetch *fetch)
{
	if (fetch->transfer)
		transfer_cancel(fetch->transfer);
	fetch->transfer = NULL;
}

static void close_fetch(struct fetch *fetch)
{
	drop_transfer(fetch);
	event_free(fetch->deadline);
	bufferevent_free(fetch->client);
	fetch->gate->connections--;
	gate_free(fetch);
}

static void send_frame(struct fetch *fetch, struct frame frame, const char *data)
{
	if (bufferevent_write(fetch->client, &frame, sizeof(frame)) < 0 ||
	    bufferevent_write(fetch->client, data, frame.size) < 0)
		gate_need(NULL);
}

/* Sends the ending frame. The connection is closed once that is written. */
static void end(struct fetch *fetch, uint32_t status, const char *message)
{
	if (!fetch->has_ended)
		send_frame(fetch, (struct frame){ true, status, (uint32_t)strlen(message) },
			   message);
	fetch->has_ended = true;
	event_del(fetch->deadline);
}

static void end_at_cap(struct fetch *fetch, const char *key, enum unit unit,
		       struct policy_number cap)
{
	const char *const message =
		pool_printf(&fetch->pool, "%s of %s reached; raise it with --set %s=...", key,
			    units_format(&fetch->pool, unit, cap.value), key);
	gate_deny(fetch->gate, SERVICE_FETCH, url_format(&fetch->pool, &fetch->url), message);
	end(fetch, EXIT_LIMIT, message);
}

static void on_head(void *context, long status, const struct strings *fields)
{
	struct fetch *const fetch = context;
	const char *const location = transfer_field(fields, "location");
	fetch->status = status;
	fetch->location =
		status / 100 == 3 && location ? pool_strdup(&fetch->pool, location) : NULL;
}

static bool on_data(void *context, const char *data, size_t size)
{
	struct fetch *const fetch = context;
	const struct policy_number cap = fetch->gate->policy.fetch.size_bytes;
	if (fetch->location)
		return false;
	const bool fits = size <= cap.value - fetch->size;
	size = fits ? size : (size_t)(cap.value - fetch->size);
	fetch->size += size;
	send_frame(fetch, (struct frame){ .size = (uint32_t)size }, data);
	if (!fits)
		end_at_cap(fetch, "fetch.size", UNIT_BYTES, cap);
	transfer_hold(fetch->transfer,
		      evbuffer_get_length(bufferevent_get_output(fetch->client)) > BACKLOG_BYTES);
	return fits;
}

static void begin(struct fetch *fetch, const char *text);

/* A redirect is a new transfer, so decide() is asked again. */
static void follow(struct fetch *fetch)
{
	const struct policy_number cap = fetch->gate->policy.fetch.redirects;
	if (fetch->redirects++ == cap.value) {
		end_at_cap(fetch, "fetch.redirects", UNIT_COUNT, cap);
		return;
	}
	char *next = NULL;
	CURLU *const url = gate_need(curl_url());
	if (curl_url_set(url, CURLUPART_URL, url_format(&fetch->pool, &fetch->url), 0) ==
		    CURLUE_OK &&
	    curl_url_set(url, CURLUPART_URL, fetch->location, CURLU_NON_SUPPORT_SCHEME) ==
		    CURLUE_OK)
		curl_url_get(url, CURLUPART_URL, &next, 0);
	fetch->location = NULL;
	begin(fetch, next ? next : "");
	curl_free(next);
	curl_url_cleanup(url);
}

static void on_end(void *context, const struct transfer_end *ending)
{
	struct fetch *const fetch = context;
	fetch->transfer = NULL;
	if (fetch->location)
		follow(fetch);
	else if (ending->failure)
		end(fetch, ending->is_denied ? EXIT_REFUSED : FRAME_STATUS_FAILED, ending->failure);
	else if (fetch->status / 100 != 2)
		end(fetch, FRAME_STATUS_FAILED,
		    pool_printf(&fetch->pool, "the server answered %ld", fetch->status));
	else
		end(fetch, 0, "");
}

static void begin(struct fetch *fetch, const char *text)
{
	static const struct transfer_calls calls = { on_head, on_data, on_end };
	struct error err;
	if (url_parse(&fetch->pool, text, URL_REQUEST, &fetch->url, &err) < 0) {
		if (fetch->redirects)
			error_add_context(&err, "a redirect");
		gate_deny(fetch->gate, SERVICE_FETCH, "a malformed URL", err.text);
		end(fetch, EXIT_REFUSED, err.text);
		return;
	}
	fetch->transfer =
		transfer_start(fetch->gate, &(struct transfer_request){ .purpose = PURPOSE_FETCH,
									.url = fetch->url,
									.method = "GET",
									.calls = &calls,
									.context = fetch });
}

static void on_readable(struct bufferevent *client, void *context)
{
	struct fetch *const fetch = context;
	struct evbuffer *const input = bufferevent_get_input(client);
	size_t length = 0;
	char *const line =
		fetch->is_asked ? NULL : evbuffer_readln(input, &length, EVBUFFER_EOL_LF);
	const bool is_too_long = !fetch->is_asked && evbuffer_get_length(input) > URL_MAX;
	if (line || is_too_long) {
		fetch->is_asked = true;
		begin(fetch, line && strlen(line) == length ? line : "");
	}
	if (fetch->is_asked)
		evbuffer_drain(input, evbuffer_get_length(input));
	free(line);
}

static void on_drained(struct bufferevent *client, void *context)
{
	struct fetch *const fetch = context;
	(void)client;
	if (fetch->has_ended)
		close_fetch(fetch);
	else if (fetch->transfer)
		transfer_hold(fetch->transfer, false);
}

static void on_hang_up(struct bufferevent *client, short what, void *context)
{
	(void)client, (void)what;
	close_fetch(context);
}

static void on_deadline(int fd, short what, void *context)
{
	struct fetch *const fetch = context;
	(void)fd, (void)what;
	if (!fetch->transfer) {
		close_fetch(fetch);
		return;
	}
	drop_transfer(fetch);
	end_at_cap(fetch, "fetch.time", UNIT_MILLISECONDS, fetch->gate->policy.fetch.time_ms);
}

static void on_connection(void *context, int fd)
{
	struct fetch *const fetch = gate_new(sizeof(*fetch));
	struct gate *const gate = fetch->gate = context;
	const uint64_t time_ms = gate->policy.fetch.time_ms.value;
	gate->connections++;
	fetch->client = gate_need(bufferevent_socket_new(gate->events, fd, BEV_OPT_CLOSE_ON_FREE));
	fetch->deadline = gate_event(gate, -1, 0, on_deadline, fetch);
	if (time_ms < UINT32_MAX)
		event_add(fetch->deadline, &(struct timeval){ (time_t)(time_ms / 1000),
							      (long)(time_ms % 1000) * 1000 });
	bufferevent_setcb(fetch->client, on_readable, on_drained, on_hang_up, fetch);
	bufferevent_enable(fetch->client, EV_READ);
}

int fetch_server_open(struct gate *gate, struct error *err)
{
	const int fd = gate_listen(gate, true, SOCK_STREAM, inet_addr(NET_GATE_ADDRESS),
				   NET_FETCH_PORT, err);
	if (fd >= 0)
		gate_accept(gate, fd, on_connection, gate);
	return fd < 0 ? -1 : 0;
}
