#include "gate/ai/call.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <jansson.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "policy/value.h"

enum {
	REPLY_BYTES_MAX = 64 << 20,
	BACKLOG_BYTES = 256 << 10,
	KEY_BYTES_MIN = 8,
};

void ai_call_refuse(struct evhttp_request *client, enum route_api api, int status,
		    const char *message)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *const text = pool_printf(&pool, "sbxrun: %s", text_escape(&pool, message));
	const bool lacks_budget = status == STATUS_NO_BUDGET;
	const char *const type =
		lacks_budget ? (api == API_OPENAI ? "insufficient_quota" : "billing_error")
		: status == STATUS_FORBIDDEN ? "permission_error"
					     : "api_error";
	json_auto_t *error = api == API_OPENAI
				     ? json_pack("{s{ss ss sn ss}}", "error", "message", text,
						 "type", type, "param", "code", type)
				     : json_pack("{ss s{ss ss}}", "type", "error", "error", "type",
						 type, "message", text);
	AUTO_FREE char *body = gate_need(json_dumps(error, 0));
	struct evkeyvalq *const fields = evhttp_request_get_output_headers(client);
	evhttp_clear_headers(fields);
	evhttp_add_header(fields, "Content-Type", "application/json");
	if (status != STATUS_BAD_GATEWAY)
		evhttp_add_header(fields, "X-Should-Retry", "false");
	evbuffer_add(evhttp_request_get_output_buffer(client), body, strlen(body));
	evhttp_send_reply(client, status, NULL, NULL);
}

/* A provider may quote the key in an error. A short one is a placeholder, such as "ollama". */
static void scrub(const struct ai_call *call, char *data, size_t size)
{
	const size_t length = call->key ? strlen(call->key) : 0;
	for (char *found;
	     length >= KEY_BYTES_MIN && size && (found = memmem(data, size, call->key, length));) {
		memset(found, '*', length);
		size -= (size_t)(found - data) + length;
		data = found + length;
	}
}

static void on_head(void *context, long status, const struct strings *fields)
{
	struct ai_call *const call = context;
	const char *const type = transfer_field(fields, "content-type");
	call->status = status;
	call->is_stream = status / 100 == 2 && type && text_starts(type, "text/event-stream");
	VECTOR_EACH(field, fields) {
		char *value = pool_strdup(&call->pool, *field);
		scrub(call, value, strlen(value));
		const char *const name = value_lower(&call->pool, strsep(&value, ":"));
		if (value && !text_has_word("alt-svc connection content-length keep-alive location "
					    "set-cookie trailer transfer-encoding upgrade",
					    name))
			evhttp_add_header(evhttp_request_get_output_headers(call->client), name,
					  value + strspn(value, " \t"));
	}
	if (call->is_stream)
		evhttp_send_reply_start(call->client, (int)status, NULL);
}

static void on_drained(struct evhttp_connection *connection, void *context)
{
	struct ai_call *const call = context;
	(void)connection;
	if (call->transfer)
		transfer_hold(call->transfer, false);
}

/* With `is_last`, what is left counts as an event even without its empty line. */
static void pass_events(struct ai_call *call, bool is_last)
{
	struct evbuffer *const chunk = gate_need(evbuffer_new());
	for (size_t left; (left = evbuffer_get_length(call->reply));) {
		char *const data = gate_need(evbuffer_pullup(call->reply, -1));
		size_t size = meter_find_event(data, left);
		size = size || !is_last ? size : left;
		if (!size)
			break;
		const bool is_wanted = meter_read_event(&call->meter, data, size);
		scrub(call, data, size);
		if (is_wanted)
			evbuffer_add(chunk, data, size);
		evbuffer_drain(call->reply, size);
	}
	evhttp_send_reply_chunk_with_cb(call->client, chunk, on_drained, call);
	evbuffer_free(chunk);
}

static bool on_data(void *context, const char *data, size_t size)
{
	struct ai_call *const call = context;
	if (evbuffer_get_length(call->reply) > REPLY_BYTES_MAX ||
	    evbuffer_add(call->reply, data, size) < 0)
		return false;
	if (!call->is_stream || !memchr(data, '\n', size))
		return true;
	pass_events(call, false);
	struct bufferevent *const socket =
		evhttp_connection_get_bufferevent(evhttp_request_get_connection(call->client));
	transfer_hold(call->transfer,
		      evbuffer_get_length(bufferevent_get_output(socket)) > BACKLOG_BYTES);
	return true;
}

static void settle(struct ai_call *call, bool was_sent)
{
	if (!call->is_reserved)
		return;
	call->ai->reservations--;
	gate_tell(call->ai->gate,
		  (struct gate_message){ .kind = GATE_SETTLE,
					 .service = SERVICE_AI,
					 .reserved = call->estimate.most,
					 .amount = was_sent ? meter_cost(&call->meter) : 0 },
		  call->what, "");
}

/* Returns the client's request, which the caller must answer or free. */
static struct evhttp_request *free_call(struct ai_call *call)
{
	struct evhttp_request *const client = call->client;
	struct evhttp_connection *const connection = evhttp_request_get_connection(client);
	if (connection)
		evhttp_connection_set_closecb(connection, NULL, NULL);
	if (call->is_waiting)
		TAILQ_REMOVE(&call->ai->waiting, call, queue);
	call->ai->calls--;
	event_free(call->hang_up);
	evbuffer_free(call->reply);
	gate_free(call);
	return client;
}

static void refuse(struct ai_call *call, int status, const char *message)
{
	AUTO_POOL struct pool pool = { 0 };
	const enum route_api api = call->route->api;
	message = pool_strdup(&pool, message);
	ai_call_refuse(free_call(call), api, status, message);
}

static void refuse_for_budget(struct ai_call *call, uint64_t left)
{
	struct pool *const pool = &call->pool;
	const char *message = "the charge cannot be recorded";
	if (left < call->estimate.most)
		message = pool_printf(pool,
				      "the call could cost $%s, and $%s of the budget is left; "
				      "lower its bound on output tokens, or raise --budget",
				      units_format(pool, UNIT_NANODOLLARS, call->estimate.most),
				      left ? units_format(pool, UNIT_NANODOLLARS, left) : "0");
	gate_deny(call->ai->gate, SERVICE_AI, call->what, message);
	refuse(call, STATUS_NO_BUDGET, message);
}

/* Reserves the call's cost and sends it, or refuses it. Returns false if it has to wait. */
static bool try_to_start(struct ai_call *call)
{
	struct ai *const ai = call->ai;
	if (call->estimate.price) {
		const struct gate_message reserve = { .kind = GATE_RESERVE,
						      .service = SERVICE_AI,
						      .amount = call->estimate.most };
		const struct gate_message answer = gate_tell(ai->gate, reserve, call->what, "");
		if (!answer.is_granted && ai->reservations)
			return false;
		if (!answer.is_granted) {
			refuse_for_budget(call, answer.amount);
			return true;
		}
		call->is_reserved = true;
		ai->reservations++;
	}
	if (call->is_waiting)
		TAILQ_REMOVE(&ai->waiting, call, queue);
	call->is_waiting = false;
	call->transfer = transfer_start(ai->gate, &call->request);
	return true;
}

static void wake_waiting(struct ai *ai)
{
	while (!TAILQ_EMPTY(&ai->waiting) && try_to_start(TAILQ_FIRST(&ai->waiting)))
		;
}

/* The charge comes first, so that a client that has its reply finds it in the report. */
static void on_end(void *context, const struct transfer_end *end)
{
	struct ai_call *const call = context;
	struct ai *const ai = call->ai;
	const size_t size = evbuffer_get_length(call->reply);
	char *const data = (char *)evbuffer_pullup(call->reply, -1);
	call->transfer = NULL;
	if (call->is_stream && !end->failure)
		pass_events(call, true);
	else if (!end->failure && size)
		meter_read_reply(&call->meter, data, size);
	settle(call, end->was_sent);

	if (call->is_stream && end->failure) {
		/* With no last chunk, the client can tell that the stream broke. */
		evhttp_connection_free(evhttp_request_get_connection(free_call(call)));
	} else if (call->is_stream) {
		evhttp_send_reply_end(free_call(call));
	} else if (end->failure) {
		refuse(call, end->is_denied ? STATUS_FORBIDDEN : STATUS_BAD_GATEWAY, end->failure);
	} else {
		const int status = (int)call->status;
		scrub(call, data, size);
		evbuffer_add_buffer(evhttp_request_get_output_buffer(call->client), call->reply);
		evhttp_send_reply(free_call(call), status, NULL, NULL);
	}
	wake_waiting(ai);
}

static void on_client_gone(struct evhttp_connection *connection, void *context)
{
	struct ai_call *const call = context;
	struct ai *const ai = call->ai;
	(void)connection;
	settle(call, call->transfer && transfer_cancel(call->transfer));
	/* libevent leaves a request that was not answered to whoever was answering it. */
	struct evhttp_request *const client = free_call(call);
	if (!evhttp_request_get_connection(client))
		evhttp_request_free(client);
	wake_waiting(ai);
}

static void on_client_readable(int fd, short what, void *context)
{
	const struct ai_call *const call = context;
	char byte;
	(void)what;
	if (recv(fd, &byte, 1, MSG_PEEK | MSG_DONTWAIT) <= 0)
		evhttp_connection_free(evhttp_request_get_connection(call->client));
}

void ai_call_begin(struct ai_call *call)
{
	static const struct transfer_calls calls = { on_head, on_data, on_end };
	struct evhttp_connection *const connection = evhttp_request_get_connection(call->client);
	const int fd = bufferevent_getfd(evhttp_connection_get_bufferevent(connection));
	call->request.calls = &calls;
	call->request.context = call;
	call->hang_up = gate_event(call->ai->gate, fd, EV_READ, on_client_readable, call);
	event_add(call->hang_up, NULL);
	call->ai->calls++;
	call->reply = gate_need(evbuffer_new());
	call->meter.estimate = &call->estimate;
	evhttp_connection_set_closecb(connection, on_client_gone, call);
	if (try_to_start(call))
		return;
	call->is_waiting = true;
	TAILQ_INSERT_TAIL(&call->ai->waiting, call, queue);
}
