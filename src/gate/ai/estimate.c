#include "gate/ai/estimate.h"

#include "base/cleanup.h"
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

uint64_t estimate_tokens(uint64_t tokens, uint64_t rate, unsigned hundredths)
{
	const uint64_t most = UINT64_C(1) << 58, scale = 100 * UINT64_C(1000000);
	__extension__ const unsigned __int128 whole = (unsigned __int128)tokens * rate;
	if (whole / scale >= most)
		return most;
	__extension__ const unsigned __int128 cost = (whole * hundredths + scale - 1) / scale;
	return cost > most ? most : (uint64_t)cost;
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

/* The largest of these members; 0 if there is none, and -1 if one is no positive integer. */
static json_int_t largest(struct pool *pool, const json_t *request, const char *names)
{
	json_int_t most = 0;
	char *rest = pool_strdup(pool, names);
	for (const char *name; (name = strsep(&rest, " "));) {
		const json_t *const value = json_object_get(request, name);
		if (!value || json_is_null(value))
			continue;
		if (json_integer_value(value) <= 0 || json_integer_value(value) > INT32_MAX)
			return -1;
		most = json_integer_value(value) > most ? json_integer_value(value) : most;
	}
	return most;
}

struct estimator {
	struct pool *pool;
	const struct kind *kind;
	bool has_budget;
	json_t *request;
	json_t *changes; /* the members to send in place of the request's own */
};

/* Finds the most output tokens. Under a budget, a request that has no bound is given one. */
static int bound_output(struct estimator *work, uint64_t *tokens, struct error *err)
{
	const struct kind *const kind = work->kind;
	const json_int_t choices = largest(work->pool, work->request, "n best_of");
	json_int_t bound = largest(work->pool, work->request, kind->bounds);
	if (bound < 0 || choices < 0)
		return error_set(err, 0,
				 "the request's bound on its output is not a positive integer");
	if (!bound && kind->bounds[0]) {
		bound = kind->endpoint == ENDPOINT_COMPLETIONS ? DEFAULT_COMPLETION_TOKENS
							       : DEFAULT_OUTPUT_TOKENS;
		if (work->has_budget)
			json_object_set_new(
				work->changes,
				pool_strndup(work->pool, kind->bounds, strcspn(kind->bounds, " ")),
				json_integer(bound));
	}
	const size_t prompts = json_array_size(json_object_get(work->request, "prompt"));
	if (__builtin_mul_overflow((uint64_t)bound * (uint64_t)(choices ? choices : 1),
				   prompts ? prompts : 1, tokens))
		*tokens = UINT64_MAX;
	return 0;
}

/* A stream of completions tells its usage only if the request asks for that. */
static void ask_for_usage(struct estimator *work, struct cost_estimate *estimate)
{
	json_t *const request = work->request;
	if ((estimate->endpoint != ENDPOINT_CHAT && estimate->endpoint != ENDPOINT_COMPLETIONS) ||
	    !json_is_true(json_object_get(request, "stream")) ||
	    json_is_true(
		    json_object_get(json_object_get(request, "stream_options"), "include_usage")))
		return;
	json_t *const options = json_object();
	json_object_update(options, json_object_get(request, "stream_options"));
	json_object_set_new(options, "include_usage", json_true());
	json_object_set_new(work->changes, "stream_options", options);
	estimate->hides_usage = true;
}

static int price_request(struct estimator *work, const struct route *route,
			 struct cost_estimate *estimate, struct error *err)
{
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
	const unsigned share = route->api == API_OPENAI		    ? CACHE_WRITE_SHORT
			       : strstr(plain, "\"cache_control\"") ? CACHE_WRITE_LONG
								    : 100;
	estimate->most = estimate_tokens(input, estimate->price->input, share) +
			 estimate_tokens(output, estimate->price->output, 100);
	return 0;
}

static bool asks_for_models(const struct route *route, const char *method, const char *path)
{
	const char *const models = route->api == API_OPENAI ? "/models" : "/v1/models";
	return text_equal(method, "GET") && text_starts(path, models) &&
	       (!path[strlen(models)] || path[strlen(models)] == '/');
}

static int prepare_request(struct estimator *work, const struct route *route,
			   struct cost_estimate *estimate, struct error *err)
{
	const struct bytes body = estimate->body;
	if (inference_check_request(work->request, err) < 0)
		return error_prefix(err, INFERENCE_ONLY);
	estimate->endpoint = work->kind->endpoint;
	/* A response is stored unless the request says otherwise. */
	if (document_has(work->request, "store") ||
	    (estimate->endpoint == ENDPOINT_RESPONSES &&
	     !json_is_false(json_object_get(work->request, "store"))))
		json_object_set_new(work->changes, "store", json_false());

	if (estimate->endpoint != ENDPOINT_FREE && price_request(work, route, estimate, err) < 0) {
		if (work->has_budget)
			return error_prefix(err, "under ai.budget it cannot be metered");
		*estimate = (struct cost_estimate){ .endpoint = ENDPOINT_UNMETERED };
	}
	estimate->body = document_change(work->pool, body, work->request, work->changes);
	return estimate->body.data ? 0 : error_set(err, ENOMEM, "cannot write the request");
}

int estimate_request(struct pool *pool, const struct route *route, bool has_budget,
		     const char *method, const char *path, struct bytes body,
		     struct cost_estimate *estimate, struct error *err)
{
	struct estimator work = { .pool = pool, .has_budget = has_budget };
	*estimate = (struct cost_estimate){ .endpoint = ENDPOINT_FREE, .body = body };
	if (asks_for_models(route, method, path))
		return 0;
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if (kinds[i].api == route->api && text_equal(method, "POST") &&
		    text_equal(path, kinds[i].path))
			work.kind = &kinds[i];
	if (!work.kind)
		return error_set(err, 0, INFERENCE_ONLY ": %s %.100s is no endpoint of a model",
				 method, path);

	json_auto_t *request = work.request = document_read(body, err);
	json_auto_t *changes = work.changes = json_object();
	if (!request)
		return -1;
	return changes ? prepare_request(&work, route, estimate, err)
		       : error_set(err, ENOMEM, "cannot read the request");
}
