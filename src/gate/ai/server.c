#include "gate/ai/server.h"

#include <arpa/inet.h>
#include <event2/buffer.h>
#include <event2/keyvalq_struct.h>
#include <strings.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "gate/ai/call.h"
#include "gate/ai/inference.h"
#include "policy/value.h"

enum {
	BODY_BYTES_MAX = 32 << 20,
	HEAD_BYTES_MAX = 64 << 10,
	CALLS_MAX = 256,
	/* Long enough for a slow model. The provider's own timeout comes first. */
	IDLE_SECONDS = 3600,
};

static const char *method_of(const struct evhttp_request *client)
{
	static const struct {
		enum evhttp_cmd_type type;
		const char *name;
	} methods[] = {
		{ EVHTTP_REQ_GET, "GET" },	   { EVHTTP_REQ_POST, "POST" },
		{ EVHTTP_REQ_HEAD, "HEAD" },	   { EVHTTP_REQ_PUT, "PUT" },
		{ EVHTTP_REQ_DELETE, "DELETE" },   { EVHTTP_REQ_PATCH, "PATCH" },
		{ EVHTTP_REQ_OPTIONS, "OPTIONS" }, { EVHTTP_REQ_TRACE, "TRACE" },
		{ EVHTTP_REQ_CONNECT, "CONNECT" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(methods); i++)
		if (methods[i].type == evhttp_request_get_command(client))
			return methods[i].name;
	return "OTHER";
}

/* Nothing that chooses an account, a host, a method or an encoding gets through. */
static struct strings choose_fields(struct ai_call *call)
{
	struct pool *const pool = &call->pool;
	struct strings fields = { 0 };
	const struct evkeyvalq *const given = evhttp_request_get_input_headers(call->client);
	for (const struct evkeyval *field = TAILQ_FIRST(given); field;
	     field = TAILQ_NEXT(field, next)) {
		const char *const name = value_lower(pool, field->key);
		if (text_equal(text_escape(pool, field->value), field->value) &&
		    text_has_word("accept anthropic-beta anthropic-version "
				  "idempotency-key openai-beta user-agent",
				  name))
			VECTOR_PUSH(pool, &fields, pool_printf(pool, "%s: %s", name, field->value));
	}
	if (call->request.body.size)
		VECTOR_PUSH(pool, &fields, "content-type: application/json");
	const char *const key_field =
		call->route->api == API_OPENAI ? "authorization: Bearer" : "x-api-key:";
	if (call->key)
		VECTOR_PUSH(pool, &fields, pool_printf(pool, "%s %s", key_field, call->key));
	return fields;
}

/* `target` is what follows the route's name. */
static int read_request(struct ai_call *call, const char *target, struct error *err)
{
	struct pool *const pool = &call->pool;
	const struct route *const route = call->route;
	const bool has_budget = call->ai->gate->policy.ai.budget.value != UNLIMITED;
	const char *const method = method_of(call->client);
	const char *const path = pool_strndup(pool, target, strcspn(target, "?#"));
	struct url *const url = &call->request.url;
	call->what = pool_printf(pool, "%s %s %.100s", route->name, method, path);
	if (url_parse(pool, pool_printf(pool, "%s%s", url_format(pool, &route->url), target),
		      URL_REQUEST, url, err) < 0)
		return -1;
	const char *const encoding = evhttp_find_header(
		evhttp_request_get_input_headers(call->client), "content-encoding");
	if (encoding && strcasecmp(encoding, "identity") != 0)
		return error_set(err, 0,
				 "a compressed request cannot be checked; turn compression off in "
				 "the client");
	if (call->ai->calls >= CALLS_MAX)
		return error_set(err, 0, "more than %d calls are open at once", CALLS_MAX);

	struct evbuffer *const input = evhttp_request_get_input_buffer(call->client);
	struct bytes body = { .size = evbuffer_get_length(input) };
	if (text_equal(method, "POST"))
		evbuffer_remove(input, body.data = pool_alloc(pool, body.size + 1), body.size);
	else
		body.size = 0;
	if (estimate_request(pool, route, has_budget, method, path, body, &call->estimate, err) < 0)
		return -1;
	if (inference_check_query(url->query, err) < 0)
		return error_prefix(err, INFERENCE_ONLY);
	if (call->estimate.price)
		call->what = pool_printf(pool, "%s %s", call->what, call->estimate.price->model);
	call->key = route->key_variable ? getenv(route->key_variable) : NULL;
	call->request.purpose = PURPOSE_AI;
	call->request.method = method;
	call->request.body = call->estimate.body;
	call->request.fields = choose_fields(call);
	return 0;
}

static void on_request(struct evhttp_request *client, void *context)
{
	struct ai_call *const call = gate_new(sizeof(*call));
	struct ai *const ai = call->ai = context;
	const char *const uri = evhttp_request_get_uri(client);
	const char *const name = text_starts(uri, NET_AI_PATH) ? uri + strlen(NET_AI_PATH) : "";
	const size_t length = strcspn(name, "/");
	struct error err;
	call->client = client;
	call->what = pool_printf(&call->pool, "%s on an unknown route", method_of(client));
	call->route = route_find(&ai->gate->rules.routes, pool_strndup(&call->pool, name, length));
	if (!call->route)
		error_format(&err, 0, "the policy has no such [ai.NAME]");
	else if (read_request(call, name + length, &err) == 0) {
		ai_call_begin(call);
		return;
	}
	gate_deny(ai->gate, SERVICE_AI, call->what, err.text);
	ai_call_refuse(client, call->route ? call->route->api : API_OPENAI, STATUS_FORBIDDEN,
		       err.text);
	gate_free(call);
}

int ai_server_open(struct gate *gate, struct error *err)
{
	struct ai *const ai = pool_alloc(gate->pool, sizeof(*ai));
	ai->gate = gate;
	TAILQ_INIT(&ai->waiting);
	const int fd =
		gate_listen(gate, true, SOCK_STREAM, inet_addr(NET_GATE_ADDRESS), NET_AI_PORT, err);
	if (fd < 0)
		return -1;
	struct evhttp *const server = gate_need(evhttp_new(gate->events));
	evhttp_set_max_body_size(server, BODY_BYTES_MAX);
	evhttp_set_max_headers_size(server, HEAD_BYTES_MAX);
	evhttp_set_timeout(server, IDLE_SECONDS);
	evhttp_set_allowed_methods(server, UINT16_MAX);
	evhttp_set_gencb(server, on_request, ai);
	return evhttp_accept_socket(server, fd) < 0
		       ? error_set(err, errno, "cannot serve the AI routes")
		       : 0;
}
