#include "gate/ai/cost.h"

#include "base/amount.h"
#include "base/cleanup.h"
#include "base/path.h"
#include "base/text.h"
#include "gate/ai/inference.h"
#include "gate/ai/pricing.h"

enum {
	/* Each byte of a request counts as a token. These are for what its bytes do not show. */
	FRAMING_TOKENS = 64,
	TOOL_TOKENS = 1024,
	COMPUTER_TOKENS = 2048,
	IMAGE_TOKENS = 50000,
	/* A provider's count may be a little short of what it bills: by one part in so many. */
	COUNT_MARGIN = 50,
	DEFAULT_COMPLETION_TOKENS = 16,
	LEAST_OUTPUT_TOKENS = 256,
	/* Anthropic takes no smaller budget for thinking, and none that reaches the bound. */
	LEAST_THINKING_TOKENS = 1024,
	/* OpenAI refuses to compact a conversation under a lower bound. */
	LEAST_COMPACTION_TOKENS = 20000,
};

/* All that a route takes by POST. */
static const struct kind {
	enum route_api api;
	enum endpoint endpoint;
	const char *path;
	const char *bounds;		  /* the members that bound the output */
	const char *count_path, *counted; /* where its tokens are counted, and in which members */
} kinds[] = {
	{ API_OPENAI, ENDPOINT_CHAT, "/chat/completions",
	  .bounds = "max_completion_tokens max_tokens" },
	{ API_OPENAI, ENDPOINT_COMPLETIONS, "/completions", .bounds = "max_tokens" },
	{ API_OPENAI, ENDPOINT_EMBEDDINGS, "/embeddings", .bounds = "" },
	{ API_OPENAI, ENDPOINT_RESPONSES, "/responses", "max_output_tokens",
	  "/responses/input_tokens",
	  "model input instructions tools tool_choice parallel_tool_calls reasoning text "
	  "truncation" },
	{ API_OPENAI, ENDPOINT_UNMETERED, "/responses/compact", .bounds = "" },
	{ API_OPENAI, ENDPOINT_FREE, "/responses/input_tokens", .bounds = "" },
	{ API_ANTHROPIC, ENDPOINT_MESSAGES, "/v1/messages", "max_tokens",
	  "/v1/messages/count_tokens",
	  "model messages system tools tool_choice thinking context_management output_config "
	  "output_format cache_control" },
	{ API_ANTHROPIC, ENDPOINT_FREE, "/v1/messages/count_tokens", .bounds = "" },
};

static const struct kind *kind_of(const struct cost_estimate *estimate)
{
	const struct kind *kind = kinds;
	while (kind->endpoint != estimate->endpoint)
		kind++;
	return kind;
}

uint64_t cost_of(uint64_t tokens, uint64_t rate, unsigned percent)
{
	const uint64_t cap = UINT64_C(1) << 58, scale = 100 * UINT64_C(1000000);
	__extension__ const unsigned __int128 whole = (unsigned __int128)tokens * rate;
	if (whole / scale >= cap / percent)
		return cap;
	return (uint64_t)((whole * percent + scale - 1) / scale);
}

uint64_t cost_scale(uint64_t cost, unsigned percent)
{
	return cost_of(cost, 1000000, percent);
}

uint64_t estimate_with_bound(const struct cost_estimate *estimate, uint64_t bound)
{
	const struct price price =
		route_price_at(estimate->route, estimate->price->model, estimate->input);
	uint64_t output;
	if (__builtin_mul_overflow(bound, estimate->replies, &output))
		output = UINT64_MAX;
	return cost_scale(cost_of(estimate->input, price.input, estimate->input_percent) +
				  cost_of(output, price.output, PERCENT_PLAIN),
			  estimate->region_percent);
}

struct estimator {
	struct pool *pool;
	const struct kind *kind;
	bool has_budget;
	json_t *request;
	json_t *changes; /* the members to send in place of the request's own */
};

/* The largest of these members; 0 if there is none, and -1 if one is no integer from `lowest`. */
static json_int_t largest(const struct estimator *work, const char *members, json_int_t lowest)
{
	const struct strings names = text_words(work->pool, members, " ");
	json_int_t found = 0;
	VECTOR_EACH(name, &names) {
		const json_t *const value = json_object_get(work->request, *name);
		const json_int_t number = json_integer_value(value);
		if (value && !json_is_null(value) &&
		    (!json_is_integer(value) || number < lowest || number > INT32_MAX))
			return -1;
		found = number > found ? number : found;
	}
	return found;
}

/* Other servers speak OpenAI's API too, but may ignore or refuse its newer members. */
static bool is_by_openai(const struct cost_estimate *estimate)
{
	const char *const host = estimate->route->url.host.name, *const model =
									 estimate->price->model;
	return text_ends(host, ".openai.com") || text_ends(host, ".openai.azure.com") ||
	       (text_starts(model, "gpt-") && !text_starts(model, "gpt-oss")) ||
	       (model[0] == 'o' && model[1] >= '1' && model[1] <= '9');
}

/* Gives the request its bound in a member that the provider honours. */
static void send_bound(struct estimator *work, const struct cost_estimate *estimate, bool has_own)
{
	const char *member = work->kind->bounds;
	if (estimate->endpoint == ENDPOINT_CHAT) {
		member = estimate->route->output_member;
		if (!member)
			member = is_by_openai(estimate) ? "max_completion_tokens" : "max_tokens";
		/* Every provider honours or refuses the older member, and some refuse the two. */
		if (text_equal(member, "max_tokens") &&
		    json_object_get(work->request, "max_completion_tokens")) {
			json_object_set_new(work->changes, "max_completion_tokens", json_null());
			has_own = false;
		}
	}
	if (!has_own)
		json_object_set_new(work->changes, member,
				    json_integer((json_int_t)estimate->bound));
}

static bool asks_to_compact(const json_t *request)
{
	const json_t *const input = json_object_get(request, "input");
	const json_t *const last = json_array_get(input, json_array_size(input) - 1);
	return text_equal(document_text(last, "type"), "compaction_trigger");
}

/* Finds the most output. Under a budget, a request that has no bound is given one. */
static int bound_output(struct estimator *work, struct cost_estimate *estimate, struct error *err)
{
	/* To Anthropic, 0 means to fill the cache and put out nothing. To others, no bound. */
	const bool takes_zero = estimate->endpoint == ENDPOINT_MESSAGES;
	const json_int_t bound = largest(work, work->kind->bounds, !takes_zero);
	const json_int_t choices = largest(work, "n best_of", 1);
	if (bound < 0 || choices < 0)
		return error_set(err, 0,
				 "the request's bound on its output is not a positive integer");
	const size_t prompts = json_array_size(json_object_get(work->request, "prompt"));
	estimate->replies = most((uint64_t)choices, 1) * most(prompts, 1);
	if (!work->kind->bounds[0])
		return 0;

	const bool has_own = bound || (takes_zero && document_has(work->request, "max_tokens"));
	estimate->bound = has_own ? (uint64_t)bound
			  : estimate->endpoint == ENDPOINT_COMPLETIONS
				  ? DEFAULT_COMPLETION_TOKENS
				  : estimate->route->output_limit;
	const bool thinks =
		document_has(json_object_get(work->request, "thinking"), "budget_tokens");
	uint64_t lowest = LEAST_OUTPUT_TOKENS + (thinks ? LEAST_THINKING_TOKENS : 0);
	if (asks_to_compact(work->request)) {
		lowest = LEAST_COMPACTION_TOKENS;
		estimate->bound = has_own ? estimate->bound : most(estimate->bound, lowest);
	}
	estimate->least_bound = least(estimate->bound, lowest);
	if (work->has_budget)
		send_bound(work, estimate, has_own);
	return 0;
}

/* With no tier, or "auto", OpenAI takes the project's own, which may cost more. */
static void pin_tier(struct estimator *work, const struct cost_estimate *estimate)
{
	if ((estimate->endpoint == ENDPOINT_CHAT || estimate->endpoint == ENDPOINT_RESPONSES) &&
	    work->has_budget && is_by_openai(estimate) &&
	    !text_has_word("default flex", document_text(work->request, "service_tier")))
		json_object_set_new(work->changes, "service_tier", json_string("default"));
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

static int bound_input(struct estimator *work, struct cost_estimate *estimate, struct error *err)
{
	const struct pricing_parts parts = pricing_find_parts(work->request);
	if (work->has_budget && parts.unpriced)
		return error_set(err, 0, "a part of type \"%.60s\" has prices of its own",
				 parts.unpriced);
	if (work->has_budget && parts.unsized)
		estimate->unsized = pool_printf(
			work->pool,
			"a part of type \"%.60s\" has a size that the request does not show",
			parts.unsized);
	if (estimate->unsized && !work->kind->count_path)
		return error_set(err, 0, "%s", estimate->unsized);

	AUTO_FREE char *plain = json_dumps(work->request, JSON_COMPACT);
	if (!plain)
		return error_set(err, ENOMEM, "cannot read the request");
	const size_t tools = json_array_size(json_object_get(work->request, "tools"));
	estimate->input = strlen(plain) + document_long_digits(estimate->body) + FRAMING_TOKENS +
			  (tools ? TOOL_TOKENS + tools * FRAMING_TOKENS : 0) +
			  (strstr(plain, "\"type\":\"computer") ? COMPUTER_TOKENS : 0) +
			  parts.images * IMAGE_TOKENS;

	/* At worst, all of the input is written to the cache. */
	estimate->input_percent = PERCENT_CACHE_WRITE;
	estimate->region_percent = PERCENT_PLAIN;
	if (estimate->route->api != API_ANTHROPIC)
		return 0;
	if (!strstr(plain, "\"cache_control\":"))
		estimate->input_percent = PERCENT_PLAIN;
	else if (strstr(plain, "\"ttl\":\""))
		estimate->input_percent = PERCENT_CACHE_WRITE_HOUR;
	/* The workspace may choose a region. Overriding that would move the user's data. */
	if (!text_equal(document_text(work->request, "inference_geo"), "global"))
		estimate->region_percent = PERCENT_ONE_REGION;
	return 0;
}

static int price_request(struct estimator *work, struct cost_estimate *estimate, struct error *err)
{
	const char *const model = document_text(work->request, "model");
	if (estimate->endpoint == ENDPOINT_UNMETERED)
		return error_set(err, 0, "%s takes no bound on its output", work->kind->path);
	estimate->price = route_price(estimate->route, model);
	if (!estimate->price)
		return error_set(
			err, 0,
			"the model \"%.80s\" has no price; add \"price = MODEL IN OUT\" to [ai.%s]",
			model, estimate->route->name);
	if ((work->has_budget && pricing_check(work->request, err) < 0) ||
	    bound_input(work, estimate, err) < 0 || bound_output(work, estimate, err) < 0)
		return -1;
	pin_tier(work, estimate);
	ask_for_usage(work, estimate);
	estimate->most = estimate_with_bound(estimate, estimate->bound);
	return 0;
}

int estimate_request(struct pool *pool, const struct route *route, bool has_budget,
		     const char *method, const char *path, struct bytes body,
		     struct cost_estimate *estimate, struct error *err)
{
	struct estimator work = { .pool = pool, .has_budget = has_budget };
	*estimate =
		(struct cost_estimate){ .endpoint = ENDPOINT_FREE, .route = route, .body = body };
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
		*estimate =
			(struct cost_estimate){ .endpoint = ENDPOINT_UNMETERED, .route = route };
	}
	estimate->body = document_change(pool, body, request, changes);
	return estimate->body.data ? 0 : error_set(err, ENOMEM, "cannot write the request");
}

/* The body with a lower bound. Thinking gets at most half of it, so that an answer can follow. */
static struct bytes with_bound(struct pool *pool, const struct cost_estimate *estimate,
			       json_int_t bound)
{
	json_auto_t *request = document_read(estimate->body, ERROR_IGNORED);
	json_auto_t *changes = json_object();
	if (!request || !changes)
		return (struct bytes){ NULL, 0 };
	const struct strings members = text_words(pool, kind_of(estimate)->bounds, " ");
	VECTOR_EACH(member, &members)
		if (json_integer_value(json_object_get(request, *member)) > bound)
			json_object_set_new(changes, *member, json_integer(bound));

	json_t *const thinking = json_object_get(request, "thinking");
	const json_int_t share = (json_int_t)most((uint64_t)bound / 2, LEAST_THINKING_TOKENS);
	if (json_integer_value(json_object_get(thinking, "budget_tokens")) > share) {
		json_object_set_new(thinking, "budget_tokens", json_integer(share));
		json_object_set(changes, "thinking", thinking);
	}
	return document_change(pool, estimate->body, request, changes);
}

bool estimate_lower(struct pool *pool, struct cost_estimate *estimate, uint64_t left)
{
	uint64_t fits = estimate->least_bound, too_high = estimate->bound + 1;
	if (estimate_with_bound(estimate, fits) > left)
		return false;
	while (fits + 1 < too_high) {
		const uint64_t middle = fits + (too_high - fits) / 2;
		*(estimate_with_bound(estimate, middle) <= left ? &fits : &too_high) = middle;
	}
	if (fits == estimate->bound)
		return true;
	const struct bytes body = with_bound(pool, estimate, (json_int_t)fits);
	if (!body.data)
		return false;
	estimate->body = body;
	estimate->bound = fits;
	estimate->most = estimate_with_bound(estimate, fits);
	estimate->is_lowered = true;
	return true;
}

struct cost_count estimate_ask_count(struct pool *pool, const struct cost_estimate *estimate)
{
	const struct kind *const kind = kind_of(estimate);
	json_auto_t *request =
		kind->count_path ? document_read(estimate->body, ERROR_IGNORED) : NULL;
	json_auto_t *changes = json_object();
	if (!request || !changes)
		return (struct cost_count){ .path = NULL };
	const char *name;
	json_t *value;
	json_object_foreach(request, name, value)
		if (!text_has_word(kind->counted, name))
			json_object_set_new(changes, name, json_null());
	const struct bytes body = document_change(pool, estimate->body, request, changes);
	return (struct cost_count){ body.data ? kind->count_path : NULL, body,
				    excess(estimate->body.size, body.size) };
}

bool estimate_take_count(struct cost_estimate *estimate, const struct cost_count *count,
			 struct bytes reply)
{
	json_auto_t *answer = document_read_reply(reply.data, reply.size);
	const json_int_t counted = json_integer_value(json_object_get(answer, "input_tokens"));
	if (counted <= 0 || counted > INT32_MAX)
		return false;
	const uint64_t input =
		(uint64_t)(counted + counted / COUNT_MARGIN) + count->uncounted + FRAMING_TOKENS;
	estimate->input = estimate->unsized ? input : least(input, estimate->input);
	estimate->unsized = NULL;
	estimate->most = estimate_with_bound(estimate, estimate->bound);
	return true;
}
