/*
 * The [ai.NAME] sections. Each of their keys is one list for all routes, with entries of the form
 * ROUTE=VALUE, so that copying, storing and comparing need no special case.
 */
#pragma once

#include "policy/keys.h"
#include "policy/url.h"

enum {
	ROUTE_NAME_MAX = 32,
	ROUTE_COUNT_MAX = 64
};

enum route_api {
	API_OPENAI,
	API_ANTHROPIC,
};

/* Nanodollars for a million tokens. */
struct price {
	const char *model;
	uint64_t input, output;
	uint64_t cached; /* input that is read from the provider's cache */
};

struct route {
	const char *name;
	enum route_api api;
	struct url url;
	const char *key_variable; /* NULL for a provider that needs no key */
	struct VECTOR(struct price) prices;
};

struct routes VECTOR(struct route);

/* The routes that have an api and a url, in the order of their first api line. */
struct routes routes_of(struct pool *pool, const struct policy *policy);

const struct route *route_find(const struct routes *routes, const char *name);
const struct price *route_price(const struct route *route, const char *model);

/* The variable that holds the route's base URL in the jail: SBXRUN_AI_NAME_URL. */
const char *route_url_variable(struct pool *pool, const char *name);

/* Refuses a route that is incomplete, and a key that env.keep would hand to the jail. */
int routes_check(struct pool *pool, const struct policy *policy, struct error *err);

/* Checks the first `length` bytes as a route's name. */
int route_check_name(const char *name, size_t length, struct error *err);

/* Checks ROUTE=VALUE and gives its stored form. */
int route_parse_entry(struct pool *pool, const struct key *key, const char **text,
		      struct error *err);

/* The same for any key with a NAME, given what reads its VALUE. */
typedef int route_value_parser(struct pool *pool, const struct key *key, const char **value,
			       struct error *err);
int route_parse_named(struct pool *pool, const struct key *key, const char **text,
		      route_value_parser *parse, struct error *err);

/* Checks the name of a variable that holds a secret. */
int route_check_variable(const char *value, const char *example, struct error *err);

/* The VALUE of an entry if it is that route's, or NULL. */
const char *route_value(const struct policy_text *entry, const char *name);
