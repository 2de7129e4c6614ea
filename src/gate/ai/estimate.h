/* The most that a request to a model provider can cost, known before it is sent. Pure. */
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

/* The cost at `hundredths` of a rate per million, in nanodollars. It rounds up, and saturates. */
uint64_t estimate_tokens(uint64_t tokens, uint64_t rate, unsigned hundredths);

/* What writing to the provider's cache costs, in hundredths of the input's price. */
enum {
	CACHE_WRITE_SHORT = 125,
	CACHE_WRITE_LONG = 200
};
