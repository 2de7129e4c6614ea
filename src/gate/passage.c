#include "gate/passage.h"

#include "base/cleanup.h"
#include "base/text.h"
#include "gate/dial.h"
#include "gate/lookup.h"
#include "gate/proxy.h"

enum {
	LAST_ADDRESS_SECONDS = 30,
	OTHER_ADDRESS_SECONDS = 3,
};

struct passage {
	struct pool pool;
	struct gate *gate;
	struct question question;
	passage_done *done; /* NULL once cancelled */
	void *context;
	struct lookup lookup;
	struct VECTOR(struct verdict) allowed;
	size_t tried;
	int fd;
};

static enum wire_service service_of(enum purpose purpose)
{
	return purpose == PURPOSE_FETCH ? SERVICE_FETCH
	       : purpose == PURPOSE_AI	? SERVICE_AI
					: SERVICE_NET;
}

static void finish(struct passage *passage, bool is_denied, const char *why)
{
	if (why || !passage->done)
		fd_close(&passage->fd);
	if (passage->done)
		passage->done(passage->context,
			      &(struct passage_end){ passage->fd, is_denied, why });
	gate_free(passage);
}

/* The client would see only a broken connection, so the report has to say why. */
static void fail(struct passage *passage, const char *what, const char *cause)
{
	const char *const hint =
		pool_printf(&passage->pool, "it is allowed, but cannot be reached: %s", cause);
	if (passage->question.purpose == PURPOSE_TCP && passage->done)
		gate_deny(passage->gate, SERVICE_NET, what, hint);
	finish(passage, false, pool_printf(&passage->pool, "cannot reach %s: %s", what, cause));
}

static void refuse(struct passage *passage, const struct verdict *verdict)
{
	gate_deny(passage->gate, service_of(passage->question.purpose), verdict->what,
		  verdict->hint);
	finish(passage, true,
	       pool_printf(&passage->pool, "%s is denied: %s", verdict->what, verdict->hint));
}

static void wait_for(struct passage *passage, int fd, short what, long seconds,
		     event_callback_fn next)
{
	if (event_base_once(passage->gate->events, fd, what, next, passage,
			    seconds ? &(struct timeval){ .tv_sec = seconds } : NULL) < 0)
		gate_need(NULL);
}

static void on_proxy_reply(int fd, short what, void *context)
{
	struct passage *const passage = context;
	struct error err;
	const int result = what & EV_TIMEOUT
				   ? error_set(&err, ETIMEDOUT, "the proxy did not answer")
				   : proxy_read_reply(fd, &err);
	if (result < 0)
		fail(passage, passage->allowed.items[0].what, err.text);
	else if (result > 0 || !passage->done)
		finish(passage, false, NULL);
	else
		wait_for(passage, fd, EV_READ, LAST_ADDRESS_SECONDS, on_proxy_reply);
}

static void try_next(struct passage *passage, int code);

static void on_connected(int fd, short what, void *context)
{
	struct passage *const passage = context;
	const struct verdict *const verdict = &passage->allowed.items[passage->tried - 1];
	int code = ETIMEDOUT;
	if (!(what & EV_TIMEOUT))
		getsockopt(fd, SOL_SOCKET, SO_ERROR, &code, &(socklen_t){ sizeof(code) });
	if (!code && verdict->tunnel &&
	    proxy_ask(fd, &passage->gate->rules.proxy, verdict->tunnel) < 0)
		code = errno;
	if (code)
		try_next(passage, code);
	else if (verdict->tunnel)
		wait_for(passage, fd, EV_READ, LAST_ADDRESS_SECONDS, on_proxy_reply);
	else
		finish(passage, false, NULL);
}

/* `code` is why the last address failed. */
static void try_next(struct passage *passage, int code)
{
	fd_close(&passage->fd);
	while (passage->fd < 0 && passage->tried < passage->allowed.count && passage->done)
		if ((passage->fd = dial(passage->gate, &passage->allowed.items[passage->tried++])) <
		    0)
			code = errno;
	if (passage->fd < 0)
		fail(passage, passage->allowed.items[0].what, strerror(code));
	else
		wait_for(passage, passage->fd, EV_WRITE,
			 passage->tried < passage->allowed.count ? OTHER_ADDRESS_SECONDS
								 : LAST_ADDRESS_SECONDS,
			 on_connected);
}

static void on_looked_up(int fd, short what, void *context)
{
	struct passage *const passage = context;
	const struct lookup *const lookup = &passage->lookup;
	const struct rules *const rules = &passage->gate->rules;
	struct verdict verdict = decide(&passage->pool, rules, &passage->question, NULL);
	(void)what;
	close(fd);
	for (size_t i = 0; i < lookup->count; i++) {
		verdict = decide(&passage->pool, rules, &passage->question, &lookup->addresses[i]);
		if (verdict.ruling == RULING_ALLOW)
			VECTOR_PUSH(&passage->pool, &passage->allowed, verdict);
	}
	if (passage->allowed.count)
		try_next(passage, 0);
	else if (lookup->count)
		refuse(passage, &verdict);
	else
		fail(passage, verdict.what, lookup->failure);
}

static bool is_logged(struct passage *passage, const struct verdict *verdict)
{
	const struct wire_message allowed = { .kind = WIRE_ALLOWED,
					      .service = service_of(passage->question.purpose) };
	return !passage->gate->is_audited ||
	       gate_tell(passage->gate, allowed, verdict->what, "").is_granted;
}

/* The record comes before the look-up, which already tells the network something. */
static void on_begin(int fd, short what, void *context)
{
	struct passage *const passage = context;
	const struct verdict verdict =
		decide(&passage->pool, &passage->gate->rules, &passage->question, NULL);
	(void)what;
	if (verdict.destination && !passage->gate->rules.destination)
		passage->gate->rules.destination =
			pool_strdup(passage->gate->pool, verdict.destination);
	if (verdict.ruling == RULING_DENY) {
		refuse(passage, &verdict);
	} else if (!is_logged(passage, &verdict)) {
		finish(passage, true, "the audit log cannot be written");
	} else if (verdict.ruling == RULING_ALLOW) {
		VECTOR_PUSH(&passage->pool, &passage->allowed, verdict);
		try_next(passage, 0);
	} else if ((fd = lookup_start(&passage->lookup, verdict.lookup)) < 0) {
		fail(passage, verdict.what, strerror(errno));
	} else {
		wait_for(passage, fd, EV_READ, 0, on_looked_up);
	}
}

struct passage *passage_open(struct gate *gate, const struct question *question, passage_done *done,
			     void *context)
{
	struct passage *const passage = gate_new(sizeof(*passage));
	struct pool *const pool = &passage->pool;
	passage->gate = gate;
	passage->question = *question;
	passage->done = done;
	passage->context = context;
	passage->fd = -1;
	if (question->name)
		passage->question.name = pool_strdup(pool, question->name);
	if (question->url) {
		struct url *const url = pool_alloc(pool, sizeof(*url));
		*url = *question->url;
		url->path = pool_strdup(pool, url->path);
		url->query = "";
		passage->question.url = url;
	}
	wait_for(passage, -1, EV_TIMEOUT, 0, on_begin);
	return passage;
}

void passage_cancel(struct passage *passage)
{
	passage->done = NULL;
}
