/* One call on an AI route, from the request that was taken to the end of its reply. */
#pragma once

#include <event2/http.h>
#include <sys/queue.h>

#include "gate/ai/meter.h"
#include "gate/transfer.h"

enum {
	STATUS_NO_BUDGET = 402,
	STATUS_FORBIDDEN = 403,
	STATUS_BAD_GATEWAY = 502,
};

struct ai {
	struct gate *gate;
	TAILQ_HEAD(, ai_call) waiting; /* until running calls give back a part of the budget */
	size_t reservations, calls;
};

struct ai_call {
	struct pool pool;
	struct ai *ai;
	TAILQ_ENTRY(ai_call) queue;
	struct evhttp_request *client;
	struct event *hang_up; /* libevent would not notice one before the reply is sent */
	const struct route *route;
	const char *key;  /* or NULL */
	const char *what; /* for the log: the route, the endpoint and the model */
	struct transfer_request request;
	struct transfer *transfer;
	struct cost_estimate estimate;
	struct meter meter;
	struct evbuffer *reply; /* what has come and is not yet passed on */
	long status;
	bool is_waiting, is_reserved, is_stream;
};

/* Takes over a call whose route, request and estimate are filled in. */
void ai_call_begin(struct ai_call *call);

/* Answers in the provider's own shape, in a way that its SDK does not retry. */
void ai_call_refuse(struct evhttp_request *client, enum route_api api, int status,
		    const char *message);
