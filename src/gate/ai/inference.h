/*
 * What keeps an AI route to inference, with or without a budget. Pure.
 *
 * Providers add members to their requests all the time, so an unknown member passes. One that is
 * known to run a tool at the provider, to make it fetch a URL or to use data that it stores is
 * refused, and so is a tool of an unknown type.
 */
#pragma once

#include "gate/ai/document.h"

/* How a refusal starts. */
#define INFERENCE_ONLY "an AI route is for inference only"

/*
 * These are inference too, but bring a cost that the request's bounds or the reply's usage do not
 * show: other models or agents, other prices, or another bound on the output.
 */
#define INFERENCE_UNMETERED_MEMBERS                                                          \
	"fallbacks fallback_credit_token models route provider audio prediction moderation " \
	"multi_agent extra_body max_new_tokens n_predict num_predict"

/* `query` is empty or starts with "?". */
int inference_check_query(const char *query, struct error *err);

int inference_check_request(json_t *request, struct error *err);
