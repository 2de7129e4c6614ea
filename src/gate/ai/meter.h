/* What a provider's reply says that it has cost. Pure. */
#pragma once

#include "gate/ai/estimate.h"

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

/* Nanodollars. A reply that did not tell its final usage costs at least the estimate. */
uint64_t meter_cost(const struct meter *meter);
