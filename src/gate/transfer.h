/*
 * One HTTP request by libcurl, over a socket from connect_start(). libcurl never resolves,
 * connects, reuses a connection or follows a redirect, so it cannot go round decide().
 */
#pragma once

#include "gate/gate.h"

struct transfer_end {
	const char *failure; /* NULL if the whole reply came */
	bool is_denied;
	bool was_sent; /* the server may have seen the request */
};

/* None of these may cancel the transfer. */
struct transfer_calls {
	/* Once, before the body. `fields` has a "Name: value" line for each. */
	void (*head)(void *context, long status, const struct strings *fields);
	/* Returns false to break it off. */
	bool (*data)(void *context, const char *data, size_t size);
	/* Last. The transfer is gone when it returns. */
	void (*end)(void *context, const struct transfer_end *end);
};

struct transfer_request {
	enum purpose purpose;
	struct url url;
	const char *method;
	struct strings fields;
	struct bytes body; /* its data is NULL if there is none */
	const struct transfer_calls *calls;
	void *context;
};

int transfer_init(struct gate *gate, struct error *err);

/* All that the request points to must last until the end. */
struct transfer *transfer_start(struct gate *gate, const struct transfer_request *request);

/* Pauses the body, or with false resumes it. */
void transfer_hold(struct transfer *transfer, bool holds);

/* Ends it without calling `end`. Returns whether the server may have seen the request. */
bool transfer_cancel(struct transfer *transfer);

/* The value of a field, or NULL. */
const char *transfer_field(const struct strings *fields, const char *name);
