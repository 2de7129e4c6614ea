#include "gate/quote.h"

#include <jansson.h>

#include "base/cleanup.h"
#include "base/text.h"

enum {
	/* A token is at least a byte of the request. These are what a request does not show. */
	FRAMING_TOKENS = 64,
	TOOL_TOKENS = 1024,
	IMAGE_TOKENS = 50000,
	DEFAULT_OUTPUT_TOKENS = 16384,
	DEFAULT_COMPLETION_TOKENS = 16,
};

#define OPENAI_MEMBERS                                                                             \
	"model stream stream_options temperature top_p top_k min_p seed stop user metadata store " \
	"service_tier safety_identifier prompt_cache_key prompt_cache_options "                    \
	"prompt_cache_retention "                                                                  \
	"tools tool_choice parallel_tool_calls top_logprobs "
#define SAMPLING_MEMBERS \
	"n max_tokens frequency_penalty presence_penalty repetition_penalty logit_bias logprobs "

/* Any other member could bring a cost that the request's size and bounds do not show. */
static const struct kind {
	enum route_api api;
	enum endpoint endpoint;
	const char *path, *bounds, *members;
} kinds[] = {
	{ API_OPENAI, ENDPOINT_CHAT, "/chat/completions", "max_completion_tokens max_tokens",
	  OPENAI_MEMBERS SAMPLING_MEMBERS "messages max_completion_tokens functions function_call "
					  "reasoning_effort response_format verbosity" },
	{ API_OPENAI, ENDPOINT_COMPLETIONS, "/completions", "max_tokens",
	  OPENAI_MEMBERS SAMPLING_MEMBERS "prompt suffix echo best_of" },
	{ API_OPENAI, ENDPOINT_EMBEDDINGS, "/embeddings", "",
	  "model input dimensions encoding_format user" },
	{ API_OPENAI, ENDPOINT_RESPONSES, "/responses", "max_output_tokens",
	  OPENAI_MEMBERS "input instructions include max_output_tokens reasoning text truncation" },
	{ API_ANTHROPIC, ENDPOINT_MESSAGES, "/v1/messages", "max_tokens",
	  "model messages max_tokens system stream temperature top_p top_k stop_sequences metadata "
	  "thinking "
	  "tools tool_choice cache_control output_config output_format service_tier speed "
	  "inference_geo" },
};

uint64_t quote_cost(uint64_t tokens, uint64_t rate, unsigned hundredths)
{
	const uint64_t most = UINT64_C(1) << 58, scale = 100 * UINT64_C(1000000);
	__extension__ const unsigned __int128 whole = (unsigned __int128)tokens * rate;
	if (whole / scale >= most)
		return most;
	__extension__ const unsigned __int128 cost = (whole * hundredths + scale - 1) / scale;
	return cost > most ? most : (uint64_t)cost;
}

static const char *text_of(const json_t *object, const char *name)
{
	const char *const text = json_string_value(json_object_get(object, name));
	return text ? text : "";
}

static int check_tools(const json_t *tools, struct error *err)
{
	for (size_t i = 0; i < json_array_size(tools); i++) {
		const char *const type = text_of(json_array_get(tools, i), "type");
		if (type[0] && !text_has_word("function custom local_shell apply_patch", type) &&
		    !text_starts(type, "bash_") && !text_starts(type, "text_editor_") &&
		    !text_starts(type, "memory_"))
			return error_set(err, 0, "the tool %.60s runs at the provider", type);
	}
	return 0;
}

static int check_members(const struct kind *kind, json_t *request, struct error *err)
{
	const char *name;
	json_t *value;
	json_object_foreach(request, name, value) {
		if (json_is_null(value))
			continue;
		if (!text_has_word(kind->members, name))
			return error_set(
				err, 0,
				"the request's %.60s has a cost that is not known beforehand",
				name);
		if (text_has_word("service_tier speed inference_geo", name) &&
		    !text_has_word("auto default flex standard standard_only global",
				   text_of(request, name)))
			return error_set(err, 0, "the request's %s has prices of its own", name);
	}
	return check_tools(json_object_get(request, "tools"), err);
}

static bool is_inline_image(const json_t *part)
{
	const json_t *const url = json_object_get(part, "image_url");
	if (text_equal(text_of(part, "type"), "image"))
		return !url &&
		       text_equal(text_of(json_object_get(part, "source"), "type"), "base64");
	return text_starts(json_is_string(url) ? json_string_value(url) : text_of(url, "url"),
			   "data:");
}

static bool has(const json_t *part, const char *name)
{
	const json_t *const value = json_object_get(part, name);
	return value && !json_is_null(value);
}

/* Whether it names something that the provider has stored, or would have to fetch. */
static bool is_reference(const json_t *part)
{
	const char *const type = text_of(part, "type");
	if (text_equal(type, "reasoning"))
		return has(part, "id") && !has(part, "encrypted_content");
	return has(part, "file_id") || has(part, "file") || has(part, "audio") ||
	       (!type[0] && (!has(part, "role") || has(part, "image_url") ||
			     (has(part, "id") && !has(part, "content"))));
}

/* Counts the images of a conversation, and refuses the parts whose size it does not show. */
static int check_parts(struct pool *pool, json_t *top, uint64_t *images, struct error *err)
{
	struct VECTOR(json_t *) stack = { 0 };
	VECTOR_PUSH(pool, &stack, top);
	while (stack.count) {
		json_t *const part = stack.items[--stack.count];
		for (size_t i = 0; i < json_array_size(part); i++)
			VECTOR_PUSH(pool, &stack, json_array_get(part, i));
		if (!json_is_object(part))
			continue;
		const char *const type = text_of(part, "type");
		const bool is_image = text_has_word("image image_url input_image", type);

		if (is_reference(part) ||
		    (is_image ? !is_inline_image(part)
			      : type[0] &&
					!text_has_word(
						"text input_text output_text refusal message "
						"reasoning reasoning_text thinking "
						"redacted_thinking tool_use tool_result "
						"search_result function_call function_call_output "
						"custom_tool_call custom_tool_call_output "
						"local_shell_call local_shell_call_output "
						"apply_patch_call apply_patch_call_output",
						type)))
			return error_set(err, 0,
					 "a part of type \"%.60s\" has a size that the request "
					 "does not show",
					 type);
		*images += is_image;
		VECTOR_PUSH(pool, &stack, json_object_get(part, "content"));
		VECTOR_PUSH(pool, &stack, json_object_get(part, "output"));
	}
	return 0;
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

struct quoting {
	struct pool *pool;
	const struct kind *kind;
	bool has_budget, is_changed;
	json_t *request;
};

static int bound_output(struct quoting *work, uint64_t *tokens, struct error *err)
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
		work->is_changed |= work->has_budget;
		if (work->has_budget)
			json_object_set_new(
				work->request,
				pool_strndup(work->pool, kind->bounds, strcspn(kind->bounds, " ")),
				json_integer(bound));
	}
	const size_t prompts = json_array_size(json_object_get(work->request, "prompt"));
	if (__builtin_mul_overflow((uint64_t)bound * (uint64_t)(choices ? choices : 1),
				   prompts ? prompts : 1, tokens))
		*tokens = UINT64_MAX;
	return 0;
}

static void ask_for_usage(struct quoting *work, struct quote *quote)
{
	json_t *const request = work->request;
	if ((quote->endpoint != ENDPOINT_CHAT && quote->endpoint != ENDPOINT_COMPLETIONS) ||
	    !json_is_true(json_object_get(request, "stream")) ||
	    json_is_true(
		    json_object_get(json_object_get(request, "stream_options"), "include_usage")))
		return;
	if (!json_is_object(json_object_get(request, "stream_options")))
		json_object_set_new(request, "stream_options", json_object());
	json_object_set_new(json_object_get(request, "stream_options"), "include_usage",
			    json_true());
	work->is_changed = quote->hides_usage = true;
}

static int price_request(struct quoting *work, const struct route *route, struct quote *quote,
			 struct error *err)
{
	json_t *const request = work->request;
	const char *const model = text_of(request, "model");
	uint64_t images = 0, output = 0;
	quote->price = route_price(route, model);
	if (!quote->price)
		return error_set(
			err, 0,
			"the model \"%.80s\" has no price; add \"price = MODEL IN OUT\" to [ai.%s]",
			model, route->name);
	json_t *const parts =
		json_pack("[O*O*O*]", json_object_get(request, "messages"),
			  json_object_get(request, "system"), json_object_get(request, "input"));
	const bool is_bounded = check_members(work->kind, request, err) == 0 &&
				check_parts(work->pool, parts, &images, err) == 0;
	json_decref(parts);
	if ((!is_bounded && work->has_budget) || bound_output(work, &output, err) < 0)
		return -1;
	ask_for_usage(work, quote);

	AUTO_FREE char *plain = json_dumps(request, JSON_COMPACT);
	if (!plain)
		return error_set(err, ENOMEM, "cannot read the request");
	const size_t tools = json_array_size(json_object_get(request, "tools"));
	const uint64_t input = strlen(plain) + FRAMING_TOKENS +
			       (tools ? TOOL_TOKENS + tools * FRAMING_TOKENS : 0) +
			       images * IMAGE_TOKENS;
	const unsigned share = route->api == API_OPENAI		    ? CACHE_WRITE_SHORT
			       : strstr(plain, "\"cache_control\"") ? CACHE_WRITE_LONG
								    : 100;
	quote->most = quote_cost(input, quote->price->input, share) +
		      quote_cost(output, quote->price->output, 100);
	if (work->is_changed)
		quote->body = text_bytes(pool_strdup(work->pool, plain));
	return 0;
}

static bool is_free(const struct route *route, const char *method, const char *path)
{
	const char *const models = route->api == API_OPENAI ? "/models" : "/v1/models";
	if (text_equal(method, "GET"))
		return text_starts(path, models) &&
		       (!path[strlen(models)] || path[strlen(models)] == '/');
	return route->api == API_ANTHROPIC && text_equal(method, "POST") &&
	       text_equal(path, "/v1/messages/count_tokens");
}

int quote_make(struct pool *pool, const struct route *route, bool has_budget, const char *method,
	       const char *path, struct bytes body, struct quote *quote, struct error *err)
{
	struct quoting work = { .pool = pool, .has_budget = has_budget };
	*quote = (struct quote){ .endpoint = ENDPOINT_FREE, .body = body };
	if (is_free(route, method, path))
		return 0;
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if (kinds[i].api == route->api && text_equal(method, "POST") &&
		    text_equal(path, kinds[i].path))
			work.kind = &kinds[i];

	int result = error_set(err, 0, "%s %.100s is no endpoint whose cost the gate knows", method,
			       path);
	if (work.kind) {
		/* With two members of one name, the provider might read the other. */
		quote->endpoint = work.kind->endpoint;
		work.request = json_loadb(body.data ? body.data : "", body.size,
					  JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, NULL);
		const json_t *const model = json_object_get(work.request, "model");
		result = json_is_string(model) && strlen(json_string_value(model)) ==
							  json_string_length(model)
				 ? price_request(&work, route, quote, err)
				 : error_set(err, 0,
					     "the request is not a JSON object with a model");
		json_decref(work.request);
	}
	if (result < 0)
		*quote = (struct quote){ .endpoint = ENDPOINT_UNMETERED, .body = body };
	return has_budget ? result : 0;
}
