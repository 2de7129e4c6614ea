#include "policy/route.h"

#include <ctype.h>
#include <strings.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "policy/value.h"

#define BLANKS " \t"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"

enum {
	MODEL_MAX = 200
};

static const char *const api_names[] = { [API_OPENAI] = "openai", [API_ANTHROPIC] = "anthropic" };

int route_check_name(const char *name, size_t length, struct error *err)
{
	if (length > 0 && length <= ROUTE_NAME_MAX && strspn(name, LETTERS DIGITS "-_") >= length)
		return 0;
	return error_set(
		err, 0,
		"\"%.*s\" is not a name for a section; use up to %d letters, digits, - and _",
		length < 80 ? (int)length : 80, name, ROUTE_NAME_MAX);
}

static int parse_api(const char *text, enum route_api *api, struct error *err)
{
	for (*api = 0; *api < ARRAY_SIZE(api_names); ++*api)
		if (strcasecmp(text, api_names[*api]) == 0)
			return 0;
	return error_set(err, 0, "unknown value \"%.80s\"; write openai or anthropic", text);
}

/* Unlike a limit, a price may be zero, and cannot be unlimited. */
static int parse_rate(const char *text, uint64_t *rate, struct error *err)
{
	const char *const number = text + (*text == '$');
	*rate = 0;
	if (text_starts(number, "0") && !number[strspn(number, "0.")] &&
	    strchr(number, '.') == strrchr(number, '.'))
		return 0;
	if (units_parse(UNIT_NANODOLLARS, text, rate, err) == 0 &&
	    *rate <= UINT64_C(1000000) * NANODOLLARS_PER_DOLLAR)
		return 0;
	return error_set(err, 0,
			 "\"%.80s\" is not a price; write dollars for a million tokens, such as "
			 "0.15",
			 text);
}

/* Without a fourth word, `cached` is UNLIMITED. */
static int parse_price(struct pool *pool, const char *text, struct price *price, struct error *err)
{
	char *words[5], *rest;
	size_t count = 0;
	for (char *word = strtok_r(pool_strdup(pool, text), BLANKS, &rest);
	     word && count < ARRAY_SIZE(words); word = strtok_r(NULL, BLANKS, &rest))
		words[count++] = word;
	if (count != 3 && count != 4)
		return error_set(err, 0,
				 "\"%.80s\" is not MODEL IN OUT [CACHED]; write dollars for a "
				 "million tokens, as in: my-model 0.15 0.6",
				 text);
	*price = (struct price){ .model = words[0], .cached = UNLIMITED };
	if (strlen(price->model) > MODEL_MAX ||
	    price->model[strspn(price->model, LETTERS DIGITS "-_.:/@+~[]")])
		return error_set(err, 0,
				 "\"%.80s\" is not a model's name; write it exactly as requests do",
				 price->model);
	if (parse_rate(words[1], &price->input, err) < 0 ||
	    parse_rate(words[2], &price->output, err) < 0 ||
	    (count == 4 && parse_rate(words[3], &price->cached, err) < 0))
		return -1;
	if (count == 4 && price->cached > price->input)
		return error_set(err, 0,
				 "%s: cached input costs more than fresh input; the order is MODEL "
				 "IN OUT CACHED",
				 price->model);
	return 0;
}

static const char *format_price(struct pool *pool, const struct price *price)
{
	const char *const text = pool_printf(pool, "%s %s %s", price->model,
					     units_format(pool, UNIT_NANODOLLARS, price->input),
					     units_format(pool, UNIT_NANODOLLARS, price->output));
	return price->cached == UNLIMITED
		       ? text
		       : pool_printf(pool, "%s %s", text,
				     units_format(pool, UNIT_NANODOLLARS, price->cached));
}

static int parse_value(struct pool *pool, const struct key *key, const char **value,
		       struct error *err)
{
	if (key->type == KEY_ROUTE_API) {
		enum route_api api;
		if (parse_api(*value, &api, err) < 0)
			return -1;
		*value = api_names[api];
	} else if (key->type == KEY_ROUTE_URL) {
		struct url url;
		if (url_parse(pool, *value, URL_BASE, &url, err) < 0)
			return -1;
		*value = url_format(pool, &url);
	} else if (key->type == KEY_ROUTE_PRICES) {
		struct price price;
		if (parse_price(pool, *value, &price, err) < 0)
			return -1;
		*value = format_price(pool, &price);
	} else {
		return route_check_variable(*value, "OPENAI_API_KEY", err);
	}
	return 0;
}

int route_check_variable(const char *value, const char *example, struct error *err)
{
	if (*value && !isdigit((unsigned char)*value) && !value[strspn(value, LETTERS DIGITS "_")])
		return 0;
	/* Not shown: it may be the key. */
	return error_set(err, 0,
			 "the value is not a variable name; name the variable that holds the key, "
			 "such as %s, with no $",
			 example);
}

int route_parse_entry(struct pool *pool, const struct key *key, const char **text,
		      struct error *err)
{
	return route_parse_named(pool, key, text, parse_value, err);
}

int route_parse_named(struct pool *pool, const struct key *key, const char **text,
		      route_value_parser *parse, struct error *err)
{
	const size_t length = strcspn(*text, "=");
	if (route_check_name(*text, length, err) < 0)
		return -1;
	const char *value = *text + length + ((*text)[length] == '=');
	if (parse(pool, key, &value, err) < 0)
		return -1;
	*text = pool_printf(pool, "%s=%s", value_lower(pool, pool_strndup(pool, *text, length)),
			    value);
	return 0;
}

const char *route_value(const struct policy_text *entry, const char *name)
{
	const size_t length = strlen(name);
	return strncasecmp(entry->text, name, length) == 0 && entry->text[length] == '='
		       ? entry->text + length + 1
		       : NULL;
}

static const char *name_of(struct pool *pool, const struct policy_text *entry)
{
	return pool_strndup(pool, entry->text, strcspn(entry->text, "="));
}

static const char *value_in(const struct policy_list *list, const char *name)
{
	VECTOR_EACH(entry, list)
		if (route_value(entry, name))
			return route_value(entry, name);
	return NULL;
}

static void add_prices(struct pool *pool, const struct policy *policy, struct route *route)
{
	VECTOR_EACH(entry, &policy->ai.price) {
		const char *const text = route_value(entry, route->name);
		struct price price;
		struct error impossible;
		if (!text || parse_price(pool, text, &price, &impossible) < 0)
			continue;
		/* Anthropic charges at most a tenth. OpenAI's discount differs by model. */
		if (price.cached == UNLIMITED)
			price.cached =
				route->api == API_ANTHROPIC ? (price.input + 9) / 10 : price.input;
		VECTOR_PUSH(pool, &route->prices, price);
	}
}

struct routes routes_of(struct pool *pool, const struct policy *policy)
{
	struct routes routes = { 0 };
	VECTOR_EACH(entry, &policy->ai.api) {
		struct route route = { .name = name_of(pool, entry) };
		const char *const url = value_in(&policy->ai.url, route.name);
		struct error impossible;
		if (!url ||
		    parse_api(route_value(entry, route.name), &route.api, &impossible) < 0 ||
		    url_parse(pool, url, URL_BASE, &route.url, &impossible) < 0)
			continue;
		route.key_variable = value_in(&policy->ai.key_env, route.name);
		add_prices(pool, policy, &route);
		VECTOR_PUSH(pool, &routes, route);
	}
	return routes;
}

const struct route *route_find(const struct routes *routes, const char *name)
{
	VECTOR_EACH(route, routes)
		if (text_equal(route->name, name))
			return route;
	return NULL;
}

const struct price *route_price(const struct route *route, const char *model)
{
	VECTOR_EACH(price, &route->prices)
		if (text_equal(price->model, model))
			return price;
	return NULL;
}

const char *route_url_variable(struct pool *pool, const char *name)
{
	char *const variable = pool_printf(pool, "SBXRUN_AI_%s_URL", name);
	for (char *letter = variable; *letter; letter++)
		*letter = (char)(*letter == '-' ? '_' : toupper((unsigned char)*letter));
	return variable;
}

/* Every route of `list` must be in `needed` too. */
static int check_has(struct pool *pool, const struct policy_list *list,
		     const struct policy_list *needed, const char *what, struct error *err)
{
	VECTOR_EACH(entry, list) {
		const char *const name = name_of(pool, entry);
		if (!value_in(needed, name))
			return error_set(err, 0, "%s: [ai.%s] has no %s", entry->origin, name,
					 what);
	}
	return 0;
}

static int check_names_differ(struct pool *pool, const struct policy_list *list, struct error *err)
{
	VECTOR_EACH(entry, list) {
		const char *const variable = route_url_variable(pool, name_of(pool, entry));
		for (const struct policy_text *other = list->items; other < entry; other++)
			if (text_equal(variable, route_url_variable(pool, name_of(pool, other))))
				return error_set(err, 0,
						 "%s: two routes would both set %s; rename one",
						 entry->origin, variable);
	}
	return 0;
}

int routes_check(struct pool *pool, const struct policy *policy, struct error *err)
{
	static const char no_api[] = "api; set it to openai or anthropic";
	const struct policy_list *const apis = &policy->ai.api;
	if (apis->count > ROUTE_COUNT_MAX)
		return error_set(err, 0, "the policy has more than %d AI routes; remove some",
				 ROUTE_COUNT_MAX);
	if (check_has(pool, &policy->ai.url, apis, no_api, err) < 0 ||
	    check_has(pool, &policy->ai.key_env, apis, no_api, err) < 0 ||
	    check_has(pool, &policy->ai.price, apis, no_api, err) < 0 ||
	    check_has(pool, apis, &policy->ai.url,
		      "url; set it to the base URL that the provider's SDK takes", err) < 0 ||
	    check_names_differ(pool, apis, err) < 0)
		return -1;
	VECTOR_EACH(entry, &policy->ai.key_env)
		VECTOR_EACH(kept, &policy->env.keep)
			if (text_equal(kept->text, strchr(entry->text, '=') + 1))
				return error_set(err, 0,
						 "%s: env.keep would give the jail %s, the key of "
						 "[ai.%s]; remove it, since the gate adds the key",
						 kept->origin, kept->text, name_of(pool, entry));
	return 0;
}
