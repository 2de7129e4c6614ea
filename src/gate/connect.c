#include "gate/connect.h"

#include "base/cleanup.h"
#include "base/text.h"
#include "gate/dial.h"
#include "gate/lookup.h"
#include "gate/proxy.h"

enum {
	LAST_ADDRESS_SECONDS = 30,
	OTHER_ADDRESS_SECONDS = 3,
};

struct connect_attempt {
	struct pool pool;
	struct gate *gate;
	struct question question;
	connect_done *done; /* NULL once cancelled */
	void *context;
	struct lookup lookup;
	struct VECTOR(struct decision) allowed;
	size_t tried; /* how many of those have been dialled */
	int fd;
	http_parser proxy_reply;
};

static enum gate_service service_of(enum purpose purpose)
{
	return purpose == PURPOSE_FETCH ? SERVICE_FETCH
	       : purpose == PURPOSE_AI	? SERVICE_AI
					: SERVICE_NET;
}

static void finish(struct connect_attempt *attempt, bool is_denied, const char *why)
{
	if (why || !attempt->done)
		fd_close(&attempt->fd);
	if (attempt->done)
		attempt->done(attempt->context, attempt->fd, why, is_denied);
	gate_free(attempt);
}

/* The client would see only a broken connection, so the report has to say why. */
static void fail(struct connect_attempt *attempt, const char *what, const char *cause)
{
	const char *const hint =
		pool_printf(&attempt->pool, "it is allowed, but cannot be reached: %s", cause);
	if (attempt->question.purpose == PURPOSE_TCP && attempt->done)
		gate_deny(attempt->gate, SERVICE_NET, what, hint);
	finish(attempt, false, pool_printf(&attempt->pool, "cannot reach %s: %s", what, cause));
}

static void refuse(struct connect_attempt *attempt, const struct decision *decision)
{
	gate_deny(attempt->gate, service_of(attempt->question.purpose), decision->what,
		  decision->hint);
	finish(attempt, true,
	       pool_printf(&attempt->pool, "%s is denied: %s", decision->what, decision->hint));
}

static void wait_for(struct connect_attempt *attempt, int fd, short what, long seconds,
		     event_callback_fn next)
{
	if (event_base_once(attempt->gate->events, fd, what, next, attempt,
			    seconds ? &(struct timeval){ .tv_sec = seconds } : NULL) < 0)
		gate_need(NULL);
}

static void on_proxy_reply(int fd, short what, void *context)
{
	struct connect_attempt *const attempt = context;
	struct error err;
	const int result = what & EV_TIMEOUT
				   ? error_set(&err, ETIMEDOUT, "the proxy did not answer")
				   : proxy_read_reply(fd, &attempt->proxy_reply, &err);
	if (result < 0)
		fail(attempt, attempt->allowed.items[0].what, err.text);
	else if (result > 0 || !attempt->done)
		finish(attempt, false, NULL);
	else
		wait_for(attempt, fd, EV_READ, LAST_ADDRESS_SECONDS, on_proxy_reply);
}

static void try_next(struct connect_attempt *attempt, int code);

static void on_connected(int fd, short what, void *context)
{
	struct connect_attempt *const attempt = context;
	const struct decision *const decision = &attempt->allowed.items[attempt->tried - 1];
	int code = ETIMEDOUT;
	if (!(what & EV_TIMEOUT))
		getsockopt(fd, SOL_SOCKET, SO_ERROR, &code, &(socklen_t){ sizeof(code) });
	if (!code && decision->tunnel &&
	    proxy_ask(fd, &attempt->gate->rules.proxy, decision->tunnel) < 0)
		code = errno;
	if (code)
		try_next(attempt, code);
	else if (decision->tunnel)
		wait_for(attempt, fd, EV_READ, LAST_ADDRESS_SECONDS, on_proxy_reply);
	else
		finish(attempt, false, NULL);
}

/* Dials the next address. `code` is the errno with which the last one failed. */
static void try_next(struct connect_attempt *attempt, int code)
{
	fd_close(&attempt->fd);
	while (attempt->fd < 0 && attempt->tried < attempt->allowed.count && attempt->done) {
		attempt->fd = dial(attempt->gate, &attempt->allowed.items[attempt->tried++]);
		code = errno;
	}
	if (attempt->fd < 0)
		fail(attempt, attempt->allowed.items[0].what, strerror(code));
	else
		wait_for(attempt, attempt->fd, EV_WRITE,
			 attempt->tried < attempt->allowed.count ? OTHER_ADDRESS_SECONDS
								 : LAST_ADDRESS_SECONDS,
			 on_connected);
}

static void on_looked_up(int fd, short what, void *context)
{
	struct connect_attempt *const attempt = context;
	const struct lookup *const lookup = &attempt->lookup;
	const struct rules *const rules = &attempt->gate->rules;
	struct decision decision = decide(&attempt->pool, rules, &attempt->question, NULL);
	(void)what;
	close(fd);
	for (size_t i = 0; i < lookup->count; i++) {
		decision = decide(&attempt->pool, rules, &attempt->question, &lookup->addresses[i]);
		if (decision.action == ACTION_ALLOW)
			VECTOR_PUSH(&attempt->pool, &attempt->allowed, decision);
	}
	if (attempt->allowed.count)
		try_next(attempt, 0);
	else if (lookup->count)
		refuse(attempt, &decision);
	else
		fail(attempt, decision.what, lookup->failure);
}

static bool is_logged(struct connect_attempt *attempt, const struct decision *decision)
{
	const struct gate_message allowed = { .kind = GATE_ALLOWED,
					      .service = service_of(attempt->question.purpose) };
	return !attempt->gate->is_audited ||
	       gate_tell(attempt->gate, allowed, decision->what, "").is_granted;
}

/* The audit record is written before the look-up, since a DNS query can carry data out too. */
static void on_begin(int fd, short what, void *context)
{
	struct connect_attempt *const attempt = context;
	const struct decision decision =
		decide(&attempt->pool, &attempt->gate->rules, &attempt->question, NULL);
	(void)what;
	/* A gate that serves one destination keeps to the first that it allows. */
	if (decision.destination && !attempt->gate->rules.destination)
		attempt->gate->rules.destination =
			pool_strdup(attempt->gate->pool, decision.destination);
	if (decision.action == ACTION_DENY) {
		refuse(attempt, &decision);
	} else if (!is_logged(attempt, &decision)) {
		finish(attempt, true, "the audit log cannot be written");
	} else if (decision.action == ACTION_ALLOW) {
		VECTOR_PUSH(&attempt->pool, &attempt->allowed, decision);
		try_next(attempt, 0);
	} else if ((fd = lookup_start(&attempt->lookup, decision.lookup)) < 0) {
		fail(attempt, decision.what, strerror(errno));
	} else {
		wait_for(attempt, fd, EV_READ, 0, on_looked_up);
	}
}

struct connect_attempt *connect_start(struct gate *gate, const struct question *question,
				      connect_done *done, void *context)
{
	struct connect_attempt *const attempt = gate_new(sizeof(*attempt));
	struct pool *const pool = &attempt->pool;
	attempt->gate = gate;
	attempt->question = *question;
	attempt->done = done;
	attempt->context = context;
	attempt->fd = -1;
	http_parser_init(&attempt->proxy_reply, HTTP_RESPONSE);
	if (question->name)
		attempt->question.name = pool_strdup(pool, question->name);
	if (question->url) {
		struct url *const url = pool_alloc(pool, sizeof(*url));
		*url = *question->url;
		url->path = pool_strdup(pool, url->path);
		url->query = "";
		attempt->question.url = url;
	}
	wait_for(attempt, -1, EV_TIMEOUT, 0, on_begin);
	return attempt;
}

void connect_cancel(struct connect_attempt *attempt)
{
	attempt->done = NULL;
}
