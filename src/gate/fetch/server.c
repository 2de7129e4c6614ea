#include "gate/fetch/server.h"

#include <arpa/inet.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>

#include "base/amount.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "gate/fetch/frames.h"
#include "gate/transfer.h"

struct fetch {
	struct pool pool;
	struct gate *gate;
	struct bufferevent *client;
	struct event *deadline;
	struct transfer transfer;
	const char *location; /* of the reply that is being read, if it is a redirect */
	uint64_t size, redirects;
	bool is_asked, has_ended;
};

static void close_fetch(struct fetch *fetch)
{
	transfer_stop(&fetch->transfer);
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
			    units_describe(&fetch->pool, unit, cap.value), key);
	gate_deny(fetch->gate, SERVICE_FETCH, url_format(&fetch->pool, &fetch->transfer.url),
		  message);
	end(fetch, EXIT_LIMIT, message);
}

static void on_field(void *context, char *line)
{
	struct fetch *const fetch = context;
	const char *const name = strsep(&line, ":");
	if (line && !strcasecmp(name, "location") && fetch->transfer.status / 100 == 3 &&
	    !fetch->location)
		fetch->location = pool_strdup(&fetch->pool, line + strspn(line, " \t"));
}

static bool on_data(void *context, const char *data, size_t size)
{
	struct fetch *const fetch = context;
	const struct policy_number cap = fetch->gate->policy.fetch.size_bytes;
	if (fetch->location)
		return false;
	const uint64_t taken = least(size, cap.value - fetch->size);
	fetch->size += taken;
	send_frame(fetch, (struct frame){ .size = (uint32_t)taken }, data);
	if (taken < size)
		end_at_cap(fetch, "fetch.size", UNIT_BYTES, cap);
	return taken == size;
}

static void begin(struct fetch *fetch, const char *text)
{
	struct error err;
	fetch->is_asked = true;
	fetch->location = NULL;
	if (url_parse(&fetch->pool, text, URL_REQUEST, &fetch->transfer.url, &err) == 0) {
		transfer_start(&fetch->transfer);
		return;
	}
	if (fetch->redirects)
		error_add_context(&err, "a redirect");
	gate_deny(fetch->gate, SERVICE_FETCH, "a malformed URL", err.text);
	end(fetch, EXIT_REFUSED, err.text);
}

/* A redirect is a new transfer, so decide() is asked again. */
static void follow(struct fetch *fetch)
{
	char *next = NULL;
	CURLU *const url = gate_need(curl_url());
	if (!curl_url_set(url, CURLUPART_URL, url_format(&fetch->pool, &fetch->transfer.url), 0) &&
	    !curl_url_set(url, CURLUPART_URL, fetch->location, CURLU_NON_SUPPORT_SCHEME))
		curl_url_get(url, CURLUPART_URL, &next, 0);
	begin(fetch, next ? next : "");
	curl_free(next);
	curl_url_cleanup(url);
}

static void on_end(void *context, const char *failure, bool is_denied)
{
	struct fetch *const fetch = context;
	const struct policy_number cap = fetch->gate->policy.fetch.redirects;
	if (fetch->location && fetch->redirects++ == cap.value)
		end_at_cap(fetch, "fetch.redirects", UNIT_COUNT, cap);
	else if (fetch->location)
		follow(fetch);
	else if (failure)
		end(fetch, is_denied ? EXIT_REFUSED : FRAME_STATUS_FAILED, failure);
	else if (fetch->transfer.status / 100 != 2)
		end(fetch, FRAME_STATUS_FAILED,
		    pool_printf(&fetch->pool, "the server answered %ld", fetch->transfer.status));
	else
		end(fetch, 0, "");
}

static void on_readable(struct bufferevent *client, void *context)
{
	struct fetch *const fetch = context;
	struct evbuffer *const input = bufferevent_get_input(client);
	size_t length = 0;
	AUTO_FREE char *line = evbuffer_readln(input, &length, EVBUFFER_EOL_LF);
	if (!fetch->is_asked && (line || evbuffer_get_length(input) > URL_MAX))
		begin(fetch, line && strlen(line) == length ? line : "");
	if (fetch->is_asked)
		evbuffer_drain(input, evbuffer_get_length(input));
}

static void on_drained(struct bufferevent *client, void *context)
{
	struct fetch *const fetch = context;
	(void)client;
	if (fetch->has_ended)
		close_fetch(fetch);
	else
		transfer_resume(&fetch->transfer);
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
	transfer_stop(&fetch->transfer);
	if (fetch->is_asked)
		end_at_cap(fetch, "fetch.time", UNIT_MILLISECONDS,
			   fetch->gate->policy.fetch.time_ms);
	else
		close_fetch(fetch);
}

static void open_fetch(struct gate *gate, int fd, const struct question *question)
{
	struct fetch *const fetch = gate_new(sizeof(*fetch));
	const uint64_t time_ms = gate->policy.fetch.time_ms.value;
	fetch->gate = gate;
	fetch->client = gate_need(bufferevent_socket_new(gate->events, fd, BEV_OPT_CLOSE_ON_FREE));
	fetch->transfer = (struct transfer){ .gate = gate,
					     .question = *question,
					     .backlog = bufferevent_get_output(fetch->client),
					     .context = fetch,
					     .on_field = on_field,
					     .on_data = on_data,
					     .on_end = on_end };
	fetch->deadline = gate_event(gate, -1, 0, on_deadline, fetch);
	if (time_ms < UINT32_MAX)
		event_add(fetch->deadline, &(struct timeval){ (time_t)(time_ms / 1000),
							      (long)(time_ms % 1000) * 1000 });
	bufferevent_setcb(fetch->client, on_readable, on_drained, on_hang_up, fetch);
	bufferevent_enable(fetch->client, EV_READ);
}

int fetch_server_open(struct gate *gate, struct error *err)
{
	const struct question get = { .purpose = PURPOSE_FETCH, .method = "GET" };
	return gate_serve(gate, inet_addr(NET_GATE_ADDRESS), NET_FETCH_PORT, get, open_fetch, err);
}
