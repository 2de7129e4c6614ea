#include "gate/ai/cost.h"

#include "base/amount.h"
#include "base/cleanup.h"
#include "base/path.h"
#include "base/text.h"
#include "gate/ai/inference.h"

enum {
	/* Each byte of a request counts as a token. These are for what its bytes do not show. */
	FRAMING_TOKENS = 64,
	TOOL_TOKENS = 1024,
	COMPUTER_TOKENS = 2048,
	IMAGE_TOKENS = 50000,
	DEFAULT_OUTPUT_TOKENS = 16384,
	DEFAULT_COMPLETION_TOKENS = 16,
	/* What writing to the provider's cache costs, in hundredths of the input's price. */
	CACHE_WRITE_SHORT = 125,
	CACHE_WRITE_LONG = 200,
};

/* All that a route takes by POST. */
static const struct kind {
	enum route_api api;
	enum endpoint endpoint;
	const char *path;
	const char *bounds; /* the members that bound the output */
} kinds[] = {
	{ API_OPENAI, ENDPOINT_CHAT, "/chat/completions", "max_completion_tokens max_tokens" },
	{ API_OPENAI, ENDPOINT_COMPLETIONS, "/completions", "max_tokens" },
	{ API_OPENAI, ENDPOINT_EMBEDDINGS, "/embeddings", "" },
	{ API_OPENAI, ENDPOINT_RESPONSES, "/responses", "max_output_tokens" },
	{ API_OPENAI, ENDPOINT_UNMETERED, "/responses/compact", "" },
	{ API_OPENAI, ENDPOINT_FREE, "/responses/input_tokens", "" },
	{ API_ANTHROPIC, ENDPOINT_MESSAGES, "/v1/messages", "max_tokens" },
	{ API_ANTHROPIC, ENDPOINT_FREE, "/v1/messages/count_tokens", "" },
};

/* The cost at `hundredths` of a rate per million, in nanodollars. It rounds up, and saturates. */
static uint64_t cost_of(uint64_t tokens, uint64_t rate, unsigned hundredths)
{
	const uint64_t cap = UINT64_C(1) << 58, scale = 100 * UINT64_C(1000000);
	__extension__ const unsigned __int128 whole = (unsigned __int128)tokens * rate;
	if (whole / scale >= cap / hundredths)
		return cap;
	return (uint64_t)((whole * hundredths + scale - 1) / scale);
}

/* Clearing old turns is free. Compacting them is a pass of the model that the usage leaves out. */
static bool only_clears(const json_t *management)
{
	const json_t *const edits = json_object_get(management, "edits");
	for (size_t i = 0; i < json_array_size(edits); i++)
		if (!text_starts(document_text(json_array_get(edits, i), "type"), "clear_"))
			return false;
	return json_is_array(edits) && json_object_size(management) == 1;
}

static bool is_only_text(const json_t *modalities)
{
	const char *const first = json_string_value(json_array_get(modalities, 0));
	return json_array_size(modalities) == 1 && first && text_equal(first, "text");
}

static int check_members(json_t *request, struct error *err)
{
	const char *name;
	json_t *value;
	json_object_foreach(request, name, value) {
		if (!document_has(request, name))
			continue;
		if (text_has_word(INFERENCE_UNMETERED_MEMBERS, name) ||
		    (text_equal(name, "context_management") && !only_clears(value)) ||
		    (text_equal(name, "modalities") && !is_only_text(value)))
			return error_set(err, 0,
					 "the request's %s has a cost that is not known beforehand",
					 name);
		if (text_has_word("service_tier speed inference_geo", name) &&
		    !text_has_word("auto default flex standard standard_only global",
				   document_text(request, name)))
			return error_set(err, 0, "the request's %s has prices of its own", name);
	}
	return 0;
}

/* Whether all that the model reads of it is text in the request. */
static bool is_text(const json_t *part)
{
	const char *const type = document_text(part, "type");
	if (document_has(part, "file") || document_has(part, "audio") ||
	    document_has(part, "image_url"))
		return false;
	if (!type[0])
		return document_has(part, "role") || json_object_get(part, "stdout");
	if (text_equal(type, "reasoning"))
		return !document_has(part, "id") || document_has(part, "encrypted_content");
	return text_has_word(
		"text input_text output_text refusal message reasoning_text thinking "
		"redacted_thinking tool_use tool_result tool_reference search_result "
		"mid_conv_system additional_tools function_call function_call_output "
		"custom_tool_call custom_tool_call_output local_shell_call "
		"local_shell_call_output shell_call shell_call_output apply_patch_call "
		"apply_patch_call_output computer_call computer_call_output "
		"tool_search_call tool_search_output",
		type);
}

/* Counts the images of a conversation, and refuses the parts whose size it does not show. */
static int check_parts(const json_t *part, uint64_t *images, struct error *err)
{
	for (size_t i = 0; i < json_array_size(part); i++)
		if (check_parts(json_array_get(part, i), images, err) < 0)
			return -1;
	if (!json_is_object(part))
		return 0;
	const char *const type = document_text(part, "type");
	if (text_has_word("image image_url input_image computer_screenshot", type))
		++*images;
	else if (!is_text(part))
		return error_set(
			err, 0,
			"a part of type \"%.60s\" has a size that the request does not show", type);
	if (check_parts(json_object_get(part, "content"), images, err) < 0)
		return -1;
	return check_parts(json_object_get(part, "output"), images, err);
}

struct estimator {
	struct pool *pool;
	const struct route *route;
	const struct kind *kind;
	bool has_budget;
	json_t *request;
	json_t *changes; /* the members to send in place of the request's own */
};

/* The largest of these members; 0 if there is none, and -1 if one is no positive integer. */
static json_int_t largest(const struct estimator *work, const struct strings *names)
{
	json_int_t found = 0;
	VECTOR_EACH(name, names) {
		const json_t *const value = json_object_get(work->request, *name);
		const json_int_t number = json_integer_value(value);
		if (value && !json_is_null(value) && (number <= 0 || number > INT32_MAX))
			return -1;
		found = number > found ? number : found;
	}
	return found;
}

/* Finds the most output tokens. Under a budget, a request that has no bound is given one. */
static int bound_output(struct estimator *work, uint64_t *tokens, struct error *err)
{
	const struct strings bounds = text_words(work->pool, work->kind->bounds, " ");
	const struct strings counts = text_words(work->pool, "n best_of", " ");
	const json_int_t choices = largest(work, &counts);
	json_int_t bound = largest(work, &bounds);
	if (bound < 0 || choices < 0)
		return error_set(err, 0,
				 "the request's bound on its output is not a positive integer");
	if (!bound && bounds.count) {
		bound = work->kind->endpoint == ENDPOINT_COMPLETIONS ? DEFAULT_COMPLETION_TOKENS
								     : DEFAULT_OUTPUT_TOKENS;
		if (work->has_budget)
			json_object_set_new(work->changes, bounds.items[0], json_integer(bound));
	}
	const size_t prompts = json_array_size(json_object_get(work->request, "prompt"));
	if (__builtin_mul_overflow((uint64_t)bound * most((uint64_t)choices, 1), most(prompts, 1),
				   tokens))
		*tokens = UINT64_MAX;
	return 0;
}

/* A stream of completions tells its usage only if the request asks for that. */
static void ask_for_usage(struct estimator *work, struct cost_estimate *estimate)
{
	json_t *const given = json_object_get(work->request, "stream_options");
	if ((estimate->endpoint != ENDPOINT_CHAT && estimate->endpoint != ENDPOINT_COMPLETIONS) ||
	    !json_is_true(json_object_get(work->request, "stream")) ||
	    json_is_true(json_object_get(given, "include_usage")))
		return;
	json_t *const options = json_object();
	json_object_update(options, given);
	json_object_set_new(options, "include_usage", json_true());
	json_object_set_new(work->changes, "stream_options", options);
	estimate->hides_usage = true;
}

static int price_request(struct estimator *work, struct cost_estimate *estimate, struct error *err)
{
	const struct route *const route = work->route;
	json_t *const request = work->request;
	const char *const model = document_text(request, "model");
	uint64_t images = 0, output = 0;
	if (estimate->endpoint == ENDPOINT_UNMETERED)
		return error_set(err, 0, "%s takes no bound on its output", work->kind->path);
	estimate->price = route_price(route, model);
	if (!estimate->price)
		return error_set(
			err, 0,
			"the model \"%.80s\" has no price; add \"price = MODEL IN OUT\" to [ai.%s]",
			model, route->name);
	const bool is_bounded =
		check_members(request, err) == 0 &&
		check_parts(json_object_get(request, "messages"), &images, err) == 0 &&
		check_parts(json_object_get(request, "system"), &images, err) == 0 &&
		check_parts(json_object_get(request, "input"), &images, err) == 0;
	if ((!is_bounded && work->has_budget) || bound_output(work, &output, err) < 0)
		return -1;
	ask_for_usage(work, estimate);

	AUTO_FREE char *plain = json_dumps(request, JSON_COMPACT);
	if (!plain)
		return error_set(err, ENOMEM, "cannot read the request");
	const size_t tools = json_array_size(json_object_get(request, "tools"));
	const uint64_t input = strlen(plain) + FRAMING_TOKENS +
			       (tools ? TOOL_TOKENS + tools * FRAMING_TOKENS : 0) +
			       (strstr(plain, "\"type\":\"computer") ? COMPUTER_TOKENS : 0) +
			       images * IMAGE_TOKENS;
	/* At worst, all of the input is written to the cache. */
	unsigned share = CACHE_WRITE_SHORT;
	if (route->api == API_ANTHROPIC)
		share = strstr(plain, "\"cache_control\"") ? CACHE_WRITE_LONG : 100;
	estimate->most = cost_of(input, estimate->price->input, share) +
			 cost_of(output, estimate->price->output, 100);
	return 0;
}

int estimate_request(struct pool *pool, const struct route *route, bool has_budget,
		     const char *method, const char *path, struct bytes body,
		     struct cost_estimate *estimate, struct error *err)
{
	struct estimator work = { .pool = pool, .route = route, .has_budget = has_budget };
	*estimate = (struct cost_estimate){ .endpoint = ENDPOINT_FREE, .body = body };
	if (text_equal(method, "GET") &&
	    path_within(path, route->api == API_OPENAI ? "/models" : "/v1/models"))
		return 0;
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if (kinds[i].api == route->api && text_equal(path, kinds[i].path))
			work.kind = &kinds[i];
	if (!work.kind || !text_equal(method, "POST"))
		return error_set(err, 0, INFERENCE_ONLY ": %s %.100s is no endpoint of a model",
				 method, path);

	json_auto_t *request = work.request = document_read(body, err);
	json_auto_t *changes = work.changes = json_object();
	if (!request)
		return -1;
	if (!changes)
		return error_set(err, ENOMEM, "cannot read the request");
	if (inference_check_request(request, err) < 0)
		return error_prefix(err, INFERENCE_ONLY);
	estimate->endpoint = work.kind->endpoint;
	/* A response is stored unless the request says otherwise. */
	if (document_has(request, "store") || (estimate->endpoint == ENDPOINT_RESPONSES &&
					       !json_is_false(json_object_get(request, "store"))))
		json_object_set_new(changes, "store", json_false());

	if (estimate->endpoint != ENDPOINT_FREE && price_request(&work, estimate, err) < 0) {
		if (has_budget)
			return error_prefix(err, "under ai.budget it cannot be metered");
		*estimate = (struct cost_estimate){ .endpoint = ENDPOINT_UNMETERED };
	}
	estimate->body = document_change(pool, body, request, changes);
	return estimate->body.data ? 0 : error_set(err, ENOMEM, "cannot write the request");
}

/* Each count in a stream is a total so far, so none goes down. Returns whether there was one. */
static bool raise_to(uint64_t *tokens, const json_t *object, const char *name)
{
	const json_t *const value = json_object_get(object, name);
	if (!json_is_integer(value) || json_integer_value(value) < 0)
		return false;
	*tokens = most(*tokens, (uint64_t)json_integer_value(value));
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

uint64_t meter_cost(const struct meter *meter)
{
	const struct cost_estimate *const estimate = meter->estimate;
	const struct price *const price = estimate->price;
	/* OpenAI counts cached tokens among the input's, and Anthropic beside them. */
	const uint64_t fresh =
		estimate->endpoint == ENDPOINT_MESSAGES
			? meter->input
			: excess(excess(meter->input, meter->cached), meter->written);
	const uint64_t cost = cost_of(fresh, price->input, 100) +
			      cost_of(meter->cached, price->cached, 100) +
			      cost_of(excess(meter->written, meter->written_long), price->input,
				      CACHE_WRITE_SHORT) +
			      cost_of(meter->written_long, price->input, CACHE_WRITE_LONG) +
			      cost_of(meter->output, price->output, 100);
	const bool is_told = meter->is_final && meter->has_input && meter->has_output;
	return is_told ? cost : most(cost, estimate->most);
}
