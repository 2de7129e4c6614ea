/* What a call to a model costs: at most, by its request, and in fact, by its reply. Pure. */
#pragma once

#include "policy/route.h"

enum endpoint {
	ENDPOINT_FREE,
	ENDPOINT_UNMETERED, /* only without a budget */
	ENDPOINT_CHAT,
	ENDPOINT_COMPLETIONS,
	ENDPOINT_EMBEDDINGS,
	ENDPOINT_RESPONSES,
	ENDPOINT_MESSAGES,
};

struct cost_estimate {
	enum endpoint endpoint;
	const struct price *price; /* NULL if nothing is charged */
	uint64_t most;		   /* nanodollars */
	struct bytes body; /* to send; its output bound, stream options or "store" may be set */
	bool hides_usage;  /* the client did not ask for the stream's usage chunk */
};

/*
 * `path` follows the route's URL, and has no query. An error says why the request is not inference
 * or, under a budget, why it cannot be metered.
 */
int estimate_request(struct pool *pool, const struct route *route, bool has_budget,
		     const char *method, const char *path, struct bytes body,
		     struct cost_estimate *estimate, struct error *err);

struct meter {
	const struct cost_estimate *estimate;
	uint64_t input, output, cached; /* tokens */
	uint64_t written, written_long; /* to the cache: in all, and for an hour */
	bool has_input, has_output;
	bool is_final; /* no later part of the reply can add to them */
};

/* Reads a whole reply that is not a stream. */
void meter_read_reply(struct meter *meter, const char *data, size_t size);

/* Reads one server-sent event. Returns whether the client should get it. */
bool meter_read_event(struct meter *meter, const char *data, size_t size);

/* The length of the first whole event, with its empty line; 0 if there is none yet. */
size_t meter_find_event(const char *data, size_t size);

/* Nanodollars, for a priced call. Without its final usage, it costs at least the estimate. */
uint64_t meter_cost(const struct meter *meter);
