#include "gate/service/admit.h"

#include <netinet/in.h>
#include <resolv.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "policy/value.h"

/* The gate frames the request itself, and takes part in no other protocol. */
#define CONNECTION_FIELDS                                                                     \
	"host connection keep-alive proxy-connection proxy-authorization te trailer upgrade " \
	"http2-settings transfer-encoding content-length expect "
/* With these, a server could act on another method, path or host than was checked. */
#define OVERRIDING_FIELDS                                                                     \
	"x-http-method-override x-http-method x-method-override x-original-method forwarded " \
	"x-original-url x-original-uri x-rewrite-url x-original-host x-host "                 \
	"x-http-host-override "
/* A key could not be found in a reply that is cut into ranges, or in an encoding of any kind. */
#define RECODING_FIELDS "range if-range request-range x-ms-range accept-encoding accept-charset"

enum {
	SCHEME_BYTES_MAX = 16,
	USER_BYTES_MAX = 64,
	LOGIN_BYTES_MAX = 512,
};

/* Some servers take "_" for "-". */
static const char *plain_name(struct pool *pool, const char *name)
{
	return text_replace(pool, value_lower(pool, name), "_", "-");
}

/* A server may keep any other field, and show it later in a form in which no key is recognised. */
static bool carries_credential(const char *name)
{
	static const char *const endings[] = { "authorization", "token",	   "apikey",
					       "api-key",	"auth-key",	   "access-key",
					       "art-api",	"subscription-key" };
	for (size_t i = 0; i < ARRAY_SIZE(endings); i++)
		if (text_ends(name, endings[i]))
			return !strstr(name, "-meta-");
	return false;
}

/* The dummy is the whole user name or the whole password. */
static const char *swap_in_login(struct pool *pool, const char *encoded, const char *dummy,
				 const char *key)
{
	char text[LOGIN_BYTES_MAX + 1] = "";
	if (b64_pton(encoded, (unsigned char *)text, LOGIN_BYTES_MAX) < 0)
		return NULL;
	char *password = text;
	const char *const user = strsep(&password, ":");
	const bool is_password =
		password && text_equal(password, dummy) && strlen(user) <= USER_BYTES_MAX;
	if (!is_password && !(password && text_equal(user, dummy)))
		return NULL;
	const char *const login = is_password ? pool_printf(pool, "%s:%s", user, key)
					      : pool_printf(pool, "%s:%s", key, password);
	const size_t size = strlen(login), room = size / 3 * 4 + 5;
	char *const swapped = pool_alloc(pool, room);
	b64_ntop((const unsigned char *)login, size, swapped, room);
	return pool_printf(pool, "Basic %s", swapped);
}

/*
 * Returns the value with the key, or NULL if it is not "[SCHEME ]DUMMY" or a login with the dummy.
 * Free text before a key could push its end out of an echo, where the rest would pass unnoticed.
 */
static const char *swap_key(struct pool *pool, const struct service *service, const char *value)
{
	const char *const dummy = service_dummy(pool, service->key_variable);
	const size_t scheme = strcspn(value, " ");
	const char *const rest = value + scheme + strspn(value + scheme, " ");
	if (text_equal(value, dummy))
		return service->key;
	if (scheme <= SCHEME_BYTES_MAX && text_equal(rest, dummy))
		return pool_printf(pool, "%.*s %s", (int)scheme, value, service->key);
	return strncasecmp(value, "basic ", strlen("basic ")) == 0
		       ? swap_in_login(pool, rest, dummy, service->key)
		       : NULL;
}

static void choose_fields(struct pool *pool, const struct services *allowing,
			  const struct http_request *request, struct admission *admission)
{
	VECTOR_EACH(field, &request->fields) {
		const char *const name = plain_name(pool, field->name), *swapped = NULL;
		if (text_has_word(CONNECTION_FIELDS OVERRIDING_FIELDS RECODING_FIELDS, name) ||
		    text_starts(name, "x-forwarded-"))
			continue;
		VECTOR_EACH(service, allowing)
			if (!swapped && service->key && carries_credential(name))
				swapped = swap_key(pool, service, field->value);
		if (!swapped && allowing->count && strstr(field->value, service_dummy(pool, "")))
			admission->stray = field->name;
		/* "NAME;" is how libcurl is given a field with an empty value. */
		VECTOR_PUSH(pool, &admission->fields,
			    field->value[0] ? pool_printf(pool, "%s: %s", field->name,
							  swapped ? swapped : field->value)
					    : pool_printf(pool, "%s;", field->name));
	}
}

static bool names_host(struct pool *pool, const struct url *root, const char *value)
{
	struct url named;
	return !strpbrk(value, "/?#") &&
	       url_parse(pool, pool_printf(pool, "http%s://%s", root->is_https ? "s" : "", value),
			 URL_BASE, &named, ERROR_IGNORED) == 0 &&
	       url_within(&named, root);
}

static int check_fields(struct pool *pool, const struct url *root,
			const struct http_request *request, struct error *err)
{
	size_t hosts = 0;
	VECTOR_EACH(field, &request->fields) {
		if (!field->name[0] || field->name[strspn(field->name, HTTP_NAME_CHARACTERS)])
			return error_set(err, 0, "\"%.80s\" is not a header's name", field->name);
		if (strcasecmp(field->name, "host") != 0)
			continue;
		if (!names_host(pool, root, field->value))
			return error_set(err, 0,
					 "its Host header names %.80s; connect to that host by its "
					 "own name",
					 field->value);
		hosts++;
	}
	return hosts == 1 ? 0 : error_set(err, 0, "a request needs exactly one Host header");
}

/*
 * Several web frameworks take the method from this parameter. PHP drops spaces before a name, reads
 * a dot in it as "_", and ends it at a NUL.
 */
static bool overrides_method(struct pool *pool, const char *query)
{
	const struct bytes plain = url_decode(pool, query);
	for (size_t i = 0; i < plain.size; i++)
		if (!plain.data[i])
			plain.data[i] = '=';
	const struct strings parameters = text_words(pool, plain.data, "?&;");
	VECTOR_EACH(parameter, &parameters) {
		const char *const name = *parameter + strspn(*parameter, " +");
		if ((name[0] == '_' || name[0] == '.') &&
		    strncasecmp(name + 1, "method=", strlen("method=")) == 0)
			return true;
	}
	return false;
}

static const char *explain_unlisted(struct pool *pool, const struct services *services,
				    const char *method, const struct url *url)
{
	VECTOR_EACH(service, services) {
		if (!url_within(url, &service->url))
			continue;
		const char *const path =
			service_plain_path(pool, url->path + strlen(service->url.path));
		if (url_hides_separator(pool, path))
			return "its path has an encoded slash, or another escape that servers read "
			       "in different ways; only a rule that spells it out allows that";
		if (strpbrk(path, "*,;\"") || text_ends(path, "//"))
			return pool_printf(pool, "no rule of [service.%s] allows it",
					   service->name);
		return pool_printf(
			pool, "--set %s allows it",
			text_shell_quote(pool,
					 pool_printf(pool, "service.%s.allow=%s %s", service->name,
						     method, path[0] ? path : "/")));
	}
	const char *urls = "";
	VECTOR_EACH(service, services)
		if (text_equal(service->url.host.name, url->host.name))
			urls = pool_printf(pool, "%s%s%s", urls, *urls ? ", " : "",
					   url_format(pool, &service->url));
	return pool_printf(pool, "it is under no service's url; this host has %s", urls);
}

int admit(struct pool *pool, const struct services *services, const struct url *origin,
	  const struct http_request *request, struct admission *admission, struct error *err)
{
	struct url root = *origin;
	root.path = "";
	*admission = (struct admission){ 0 };
	if (!service_knows_method(request->method))
		return error_set(err, 0, "no service can allow the method %s", request->method);
	if (request->target[0] != '/')
		return error_set(err, 0, "the request is for a proxy; send only the path");
	if (check_fields(pool, &root, request, err) < 0 ||
	    url_parse(pool, pool_printf(pool, "%s%s", url_format(pool, &root), request->target),
		      URL_REQUEST, &admission->url, err) < 0)
		return -1;
	if (overrides_method(pool, admission->url.query))
		return error_set(err, 0, "its query has _method; use the method itself");

	struct services allowing = { 0 };
	VECTOR_EACH(service, services)
		if (service_allows(pool, service, request->method, &admission->url))
			VECTOR_PUSH(pool, &allowing, *service);
	VECTOR_EACH(service, &allowing)
		if (service->key_variable && !service->key)
			return error_set(err, 0, SERVICE_KEY_MISSING, service->key_variable);
	if (!allowing.count)
		admission->unlisted =
			explain_unlisted(pool, services, request->method, &admission->url);
	choose_fields(pool, &allowing, request, admission);
	return 0;
}
