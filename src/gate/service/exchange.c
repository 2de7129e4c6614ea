#include "gate/service/exchange.h"

#include "base/amount.h"
#include "base/text.h"
#include "policy/value.h"

/* They are about the gate's own connection, or would give the jail a session that the key opened.
 */
#define DROPPED_FIELDS                                                                 \
	"accept-ranges alt-svc connection content-encoding content-length keep-alive " \
	"proxy-connection set-cookie set-cookie2 trailer transfer-encoding upgrade"

enum {
	BODY_ROOM_BYTES = 128 << 10,
	WINDOW_BYTES = 16 << 10,
};

/* The client is an exchange's first member. */
static struct exchange *exchange_of(struct client *client)
{
	return (struct exchange *)client;
}

static void stop(struct exchange *exchange, bool is_whole)
{
	struct exchange_turn *const turn = &exchange->turn;
	const bool has_begun = turn->has_begun;
	turn->has_begun = false;
	transfer_stop(&turn->transfer);
	if (has_begun && exchange->kind->finish)
		exchange->kind->finish(exchange, is_whole);
}

static char *scrubbed(struct exchange *exchange, const char *text)
{
	char *const copy = pool_strdup(exchange->pool, text);
	if (exchange->turn.keys)
		scrub(exchange->turn.keys, copy, strlen(copy));
	return copy;
}

void exchange_refuse(struct exchange *exchange, unsigned status, const char *why)
{
	struct client *const client = &exchange->client;
	struct strings *const fields = &exchange->turn.reply_fields;
	struct pool *const pool = exchange->pool;
	stop(exchange, false);
	if (client->turn.has_reply_head) {
		client_finish(client, false);
		return;
	}
	const char *body =
		pool_printf(pool, "sbxrun: %s", text_escape(pool, scrubbed(exchange, why)));
	fields->count = 0;
	if (exchange->kind->word_refusal) {
		body = exchange->kind->word_refusal(exchange, status, body);
	} else {
		/* git shows the user a refusal of this type. */
		VECTOR_PUSH(pool, fields, "Content-Type: text/plain; charset=utf-8");
		body = pool_printf(pool, "%s\n", body);
	}
	client_send_head(client, status, fields, (int64_t)strlen(body));
	client_send_body(client, body, strlen(body));
	client_finish(client, true);
}

static void report(struct exchange *exchange, const char *why)
{
	gate_deny(exchange->gate, exchange->kind->service,
		  exchange->turn.what ? exchange->turn.what : "a request", scrubbed(exchange, why));
}

void exchange_deny(struct exchange *exchange, const char *why)
{
	report(exchange, why);
	exchange_refuse(exchange, HTTP_STATUS_FORBIDDEN, why);
}

void exchange_pass(struct exchange *exchange, const char *data, size_t size)
{
	struct exchange_turn *const turn = &exchange->turn;
	if (!exchange->client.turn.has_reply_head) {
		client_send_head(&exchange->client, (unsigned)turn->transfer.status,
				 &turn->reply_fields, turn->reply_length);
		turn->window = pool_alloc(exchange->pool, turn->keys->longest + WINDOW_BYTES);
	}
	for (size_t taken; (taken = least(size, WINDOW_BYTES)); data += taken, size -= taken) {
		memcpy(turn->window + turn->held, data, taken);
		const size_t ready = scrub(turn->keys, turn->window, turn->held + taken);
		client_send_body(&exchange->client, turn->window, ready);
		turn->held += taken - ready;
		memmove(turn->window, turn->window + ready, turn->held);
	}
}

static void end_reply_head(struct exchange *exchange)
{
	struct exchange_turn *const turn = &exchange->turn;
	if (turn->transfer.status == HTTP_STATUS_PARTIAL_CONTENT)
		turn->flaw = "the server sent only a range of its reply, in which a key could hide";
	if (turn->is_recoded)
		turn->reply_length = CLIENT_LENGTH_UNKNOWN;
	if (turn->flaw)
		return;
	if (exchange->kind->read_reply)
		exchange->kind->read_reply(exchange, NULL, 0);
	else
		exchange_pass(exchange, NULL, 0);
}

static void on_reply_field(void *context, char *line)
{
	struct exchange *const exchange = context;
	struct exchange_turn *const turn = &exchange->turn;
	if (!line) {
		end_reply_head(exchange);
		return;
	}
	line = scrubbed(exchange, line);
	const size_t length = strspn(line, HTTP_NAME_CHARACTERS);
	if (!length || line[length] != ':')
		return;
	const char *const name =
		value_lower(exchange->pool, pool_strndup(exchange->pool, line, length));
	const char *const value = value_skip_blanks(line + length + 1);
	char *end = NULL;
	if (text_equal(name, "content-type"))
		turn->reply_type = value;
	if (text_equal(name, "content-length")) {
		turn->is_recoded |= turn->reply_length != CLIENT_LENGTH_UNKNOWN;
		turn->reply_length = strtoll(value, &end, 10);
		turn->is_recoded |= end == value || *end || turn->reply_length < 0;
	}
	/* libcurl undoes a content encoding, and fails on one that it does not know. */
	turn->is_recoded |= text_has_word("content-encoding transfer-encoding", name);
	if (text_equal(name, "transfer-encoding") && strcasecmp(value, "chunked") != 0)
		turn->flaw = "the reply has a transfer encoding in which a key could hide";
	/* A client of a route that followed a redirect would go round the meter. */
	if (!text_has_word(DROPPED_FIELDS, name) &&
	    !(exchange->kind->read_reply && text_equal(name, "location")))
		VECTOR_PUSH(exchange->pool, &turn->reply_fields, line);
}

static bool on_reply_data(void *context, const char *data, size_t size)
{
	struct exchange *const exchange = context;
	if (exchange->turn.flaw)
		return false;
	if (exchange->kind->read_reply)
		return exchange->kind->read_reply(exchange, data, size);
	exchange_pass(exchange, data, size);
	return true;
}

/* What was held back of a broken reply is dropped, since it may be most of a key. */
static void on_reply_end(void *context, const char *failure, bool is_denied)
{
	struct exchange *const exchange = context;
	const struct exchange_turn *const turn = &exchange->turn;
	if (turn->flaw)
		failure = turn->flaw;
	/* Many clients show only the status. A provider's SDK shows the reason, and tries again. */
	if (failure && !is_denied && !exchange->kind->word_refusal)
		report(exchange,
		       pool_printf(exchange->pool, "it is allowed, but failed: %s", failure));
	if (failure) {
		exchange_refuse(exchange,
				is_denied ? HTTP_STATUS_FORBIDDEN : HTTP_STATUS_BAD_GATEWAY,
				failure);
		return;
	}
	stop(exchange, true);
	exchange_pass(exchange, NULL, 0);
	client_send_body(&exchange->client, turn->window, turn->held);
	client_finish(&exchange->client, true);
}

static ssize_t read_body(void *context, char *data, size_t size)
{
	struct client *const client = context;
	const int count = evbuffer_remove(client->body, data, size);
	if (count > 0)
		client_wake(client);
	return count > 0 || client->turn.is_whole ? count : -1;
}

void exchange_stream(struct exchange *exchange)
{
	struct client *const client = &exchange->client;
	struct transfer *const transfer = &exchange->turn.transfer;
	const char *const accepted = http_request_field(&client->turn.request, "accept-encoding");
	if (accepted && strstr(accepted, "gzip") && !text_equal(transfer->question.method, "HEAD"))
		transfer->encoding = "gzip";
	transfer->read_body = client->turn.has_body ? read_body : NULL;
	transfer->body_length = client->turn.body_length;
	client_invite_body(client);
	transfer_start(transfer);
}

static void begin(struct exchange *exchange)
{
	exchange->turn.transfer =
		(struct transfer){ .gate = exchange->gate,
				   .question.method = exchange->client.turn.request.method,
				   .encoding = "identity",
				   .backlog = exchange->client.wire.output,
				   .context = exchange,
				   .on_field = on_reply_field,
				   .on_data = on_reply_data,
				   .on_end = on_reply_end };
	exchange->turn.has_begun = true;
	exchange->kind->begin(exchange);
}

static void on_head(struct client *client)
{
	struct exchange *const exchange = exchange_of(client);
	exchange->turn =
		(struct exchange_turn){ .reply_type = "", .reply_length = CLIENT_LENGTH_UNKNOWN };
	if (exchange->kind->whole_body_max)
		client_invite_body(client);
	else
		begin(exchange);
}

static void on_body(struct client *client)
{
	struct exchange *const exchange = exchange_of(client);
	const size_t most_bytes = exchange->kind->whole_body_max;
	if (!most_bytes) {
		transfer_resume(&exchange->turn.transfer);
	} else if (evbuffer_get_length(client->body) > most_bytes ||
		   client->turn.body_length > (int64_t)most_bytes) {
		const char *const why =
			pool_printf(exchange->pool, "its body has more than %s",
				    units_describe(exchange->pool, UNIT_BYTES, most_bytes));
		report(exchange, why);
		exchange_refuse(exchange, HTTP_STATUS_PAYLOAD_TOO_LARGE, why);
	} else if (client->turn.is_whole) {
		begin(exchange);
	}
}

static void on_malformed(struct client *client, const char *why)
{
	struct exchange *const exchange = exchange_of(client);
	if (!exchange->turn.has_begun)
		exchange->turn = (struct exchange_turn){ 0 };
	why = pool_printf(exchange->pool, "the gate cannot read it as HTTP/1: %s", why);
	report(exchange, why);
	exchange_refuse(exchange, HTTP_STATUS_BAD_REQUEST, why);
}

static void on_drained(struct client *client)
{
	transfer_resume(&exchange_of(client)->turn.transfer);
}

static void on_closed(struct client *client, bool distrusts)
{
	struct exchange *const exchange = exchange_of(client);
	if (distrusts)
		gate_deny(exchange->gate, exchange->kind->service, "a connection to a service",
			  "the client refused the jail's certificate authority; have it trust the "
			  "file in $SSL_CERT_FILE");
	stop(exchange, false);
	exchange->gate->connections--;
}

void exchange_open(struct gate *gate, int fd, SSL *tls, const struct exchange_kind *kind,
		   void *context)
{
	static const struct client_events events = { on_head, on_body, on_malformed, on_drained,
						     on_closed };
	struct exchange *const exchange = gate_need(malloc(sizeof(*exchange)));
	*exchange = (struct exchange){
		.client = { .events = &events,
			    .body_room = most(kind->whole_body_max + 1, BODY_ROOM_BYTES) },
		.gate = gate,
		.kind = kind,
		.context = context,
		.pool = &exchange->client.turn.pool,
	};
	client_open(&exchange->client, gate, fd, tls);
}
