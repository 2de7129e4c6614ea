#include "gate/ai/meter.h"

#include "base/text.h"
#include "gate/ai/document.h"

/* Each count in a stream is a total so far, so none goes down. Returns whether there was one. */
static bool raise_to(uint64_t *tokens, const json_t *object, const char *name)
{
	const json_t *const value = json_object_get(object, name);
	if (!json_is_integer(value) || json_integer_value(value) < 0)
		return false;
	if ((uint64_t)json_integer_value(value) > *tokens)
		*tokens = (uint64_t)json_integer_value(value);
	return true;
}

/* Returns whether it has a count of the output. */
static bool read_usage(struct meter *meter, const json_t *usage)
{
	const enum endpoint endpoint = meter->estimate->endpoint;
	const bool is_older = endpoint != ENDPOINT_RESPONSES && endpoint != ENDPOINT_MESSAGES;
	const json_t *const details =
		json_object_get(usage, is_older ? "prompt_tokens_details" : "input_tokens_details");
	meter->has_input |=
		raise_to(&meter->input, usage, is_older ? "prompt_tokens" : "input_tokens");
	if (endpoint == ENDPOINT_MESSAGES) {
		raise_to(&meter->cached, usage, "cache_read_input_tokens");
		raise_to(&meter->written, usage, "cache_creation_input_tokens");
		raise_to(&meter->written_long, json_object_get(usage, "cache_creation"),
			 "ephemeral_1h_input_tokens");
	} else {
		raise_to(&meter->cached, details, "cached_tokens");
		raise_to(&meter->written, details, "cache_write_tokens");
	}
	return raise_to(&meter->output, usage, is_older ? "completion_tokens" : "output_tokens") ||
	       endpoint == ENDPOINT_EMBEDDINGS;
}

void meter_read_reply(struct meter *meter, const char *data, size_t size)
{
	json_auto_t *reply = json_loadb(data, size, JSON_ALLOW_NUL, NULL);
	meter->has_output = read_usage(meter, json_object_get(reply, "usage"));
	meter->is_final = true;
}

size_t meter_find_event(const char *data, size_t size)
{
	for (const char *end = data; (end = memchr(end, '\n', size - (size_t)(end - data)));) {
		const size_t left = size - (size_t)(++end - data);
		if (left >= 1 && end[0] == '\n')
			return size - left + 1;
		if (left >= 2 && end[0] == '\r' && end[1] == '\n')
			return size - left + 2;
	}
	return 0;
}

/* The event's data lines, joined. */
static const char *data_of(struct pool *pool, const char *data, size_t size)
{
	struct strings lines = { 0 };
	char *rest = pool_strndup(pool, data, size);
	for (const char *line; (line = strsep(&rest, "\r\n"));)
		if (text_starts(line, "data:"))
			VECTOR_PUSH(pool, &lines,
				    line + strlen("data:") + (line[strlen("data:")] == ' '));
	return text_list(pool, &lines, "\n");
}

bool meter_read_event(struct meter *meter, const char *data, size_t size)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *const text = data_of(&pool, data, size);
	json_auto_t *event = json_loads(text, JSON_ALLOW_NUL, NULL);
	const json_t *const usage = json_object_get(event, "usage");
	const json_t *const choices = json_object_get(event, "choices");
	const char *const type = document_text(event, "type");

	if (meter->estimate->endpoint == ENDPOINT_MESSAGES) {
		read_usage(meter, json_object_get(json_object_get(event, "message"), "usage"));
		meter->has_output |= read_usage(meter, usage);
		meter->is_final |= text_equal(type, "message_stop");
	} else if (text_has_word("response.completed response.incomplete response.failed", type)) {
		meter->has_output |= read_usage(
			meter, json_object_get(json_object_get(event, "response"), "usage"));
		meter->is_final = true;
	} else {
		meter->has_output |= read_usage(meter, usage);
		meter->is_final |= text_equal(text, "[DONE]");
	}
	const bool is_only_usage =
		json_is_object(usage) && json_is_array(choices) && !json_array_size(choices);
	return !(is_only_usage && meter->estimate->hides_usage);
}

static uint64_t less(uint64_t from, uint64_t part)
{
	return from > part ? from - part : 0;
}

uint64_t meter_cost(const struct meter *meter)
{
	const struct cost_estimate *const estimate = meter->estimate;
	const struct price *const price = estimate->price;
	if (!price)
		return 0;
	/* OpenAI counts cached tokens among the input's, and Anthropic beside them. */
	const uint64_t fresh = estimate->endpoint == ENDPOINT_MESSAGES
				       ? meter->input
				       : less(less(meter->input, meter->cached), meter->written);
	const uint64_t cost = estimate_tokens(fresh, price->input, 100) +
			      estimate_tokens(meter->cached, price->cached, 100) +
			      estimate_tokens(less(meter->written, meter->written_long),
					      price->input, CACHE_WRITE_SHORT) +
			      estimate_tokens(meter->written_long, price->input, CACHE_WRITE_LONG) +
			      estimate_tokens(meter->output, price->output, 100);
	const bool is_told = meter->is_final && meter->has_input && meter->has_output;
	return is_told || cost > estimate->most ? cost : estimate->most;
}
