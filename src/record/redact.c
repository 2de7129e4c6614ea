#include "record/redact.h"

#include <ctype.h>

#include "base/text.h"
#include "record/credentials.h"

#define SPACE " \t\r\n"

enum {
	/* Shorter values, such as "1" or "true", turn up in any command. */
	SECRET_LENGTH_MIN = 6,
	/* A shorter key is a placeholder, such as "x", for a provider that checks none. */
	KEY_LENGTH_MIN = 4,
	/* This much of a key's start counts as the key, since a message may have cut it short. */
	KEY_START_LENGTH = 16,
};

struct buffer VECTOR(char);

static const char *value_of(const char *assignment)
{
	return assignment + strcspn(assignment, "=") + 1;
}

static int longest_first(const void *a, const void *b)
{
	const size_t left = strlen(value_of(*(const char *const *)a));
	const size_t right = strlen(value_of(*(const char *const *)b));
	return (left < right) - (left > right);
}

static void add_callers(struct pool *pool, struct strings *variables, const char *name)
{
	const char *const value = getenv(name);
	if (value && strlen(value) >= SECRET_LENGTH_MIN)
		VECTOR_PUSH(pool, variables, pool_printf(pool, "%s=%s", name, value));
}

struct strings redact_variables(struct pool *pool, const struct policy *policy)
{
	struct strings variables = { 0 };
	VECTOR_EACH(entry, &policy->env.set)
		if (strchr(entry->text, '=') && strlen(value_of(entry->text)) >= SECRET_LENGTH_MIN)
			VECTOR_PUSH(pool, &variables, entry->text);
	VECTOR_EACH(entry, &policy->env.keep)
		add_callers(pool, &variables, entry->text);
	VECTOR_EACH(entry, &policy->dest.secrets)
		add_callers(pool, &variables, value_of(entry->text));
	VECTOR_SORT(&variables, longest_first);
	return variables;
}

static void put(struct pool *pool, struct buffer *out, const char *text, size_t length)
{
	for (size_t i = 0; i < length; i++)
		VECTOR_PUSH(pool, out, text[i]);
}

static const char *finish(struct pool *pool, struct buffer *out, const char *rest)
{
	put(pool, out, rest, strlen(rest));
	VECTOR_PUSH(pool, out, '\0');
	return out->items;
}

static const char *cut_value(struct pool *pool, const char *assignment, const char *text)
{
	const char *const value = value_of(assignment);
	struct buffer out = { 0 };
	for (const char *found; (found = strstr(text, value)); text = found + strlen(value)) {
		put(pool, &out, text, (size_t)(found - text));
		put(pool, &out, "$", 1);
		put(pool, &out, assignment, strcspn(assignment, "="));
	}
	return out.count ? finish(pool, &out, text) : text;
}

/* "?name=", which marks a query even in a URL that has no scheme. */
static bool starts_query(const char *text)
{
	if (text[0] != '?')
		return false;
	size_t length = 1;
	while (isalnum((unsigned char)text[length]) ||
	       (text[length] && strchr("_-.%[]&", text[length])))
		length++;
	return length > 1 && text[length] == '=';
}

static const char *cut_urls(struct pool *pool, const char *text)
{
	struct buffer out = { 0 };
	bool in_url = false;
	while (*text) {
		size_t kept = 1, cut = 0;
		if (text_starts(text, "://")) {
			kept = strlen("://");
			in_url = true;
			const char *const host = text + kept;
			const char *const at = memrchr(host, '@', strcspn(host, SPACE "/"));
			const size_t plain = at ? credentials_length(host) : 0;
			cut = at && host + plain > at ? (size_t)(at - host) : plain;
		} else if ((in_url && (*text == '?' || *text == '#')) || starts_query(text)) {
			cut = credentials_length(text + 1);
		}
		in_url &= !strchr(SPACE, *text);
		put(pool, &out, text, kept);
		put(pool, &out, "...", cut ? strlen("...") : 0);
		text += kept + cut;
	}
	return finish(pool, &out, "");
}

const char *redact_text(struct pool *pool, const struct strings *variables, const char *text)
{
	/* Values first, since one may be a URL. */
	VECTOR_EACH(assignment, variables)
		text = cut_value(pool, *assignment, text);
	return credentials_cut(pool, cut_urls(pool, text));
}

/* Letter case is ignored, since a host's name is logged in lower case. */
static const char *cut_key(struct pool *pool, const char *name, const char *key, const char *text)
{
	const size_t least = strnlen(key, KEY_START_LENGTH);
	struct buffer out = { 0 };
	while (*text) {
		size_t length = 0;
		while (key[length] &&
		       tolower((unsigned char)key[length]) == tolower((unsigned char)text[length]))
			length++;
		if (length >= least) {
			put(pool, &out, "$", 1);
			put(pool, &out, name, strlen(name));
			text += length;
		} else {
			put(pool, &out, text++, 1);
		}
	}
	return finish(pool, &out, "");
}

static const char *find_value(const struct strings *environment, const char *name)
{
	if (!environment)
		return getenv(name);
	VECTOR_EACH(assignment, environment)
		if (text_starts(*assignment, name) && (*assignment)[strlen(name)] == '=')
			return value_of(*assignment);
	return NULL;
}

const char *redact_keys(struct pool *pool, const struct policy_list *key_env,
			const struct strings *environment, const char *text)
{
	VECTOR_EACH(entry, key_env) {
		const char *const name = value_of(entry->text);
		const char *const key = find_value(environment, name);
		if (text && key && strlen(key) >= KEY_LENGTH_MIN)
			text = cut_key(pool, name, key, text);
	}
	return text;
}

struct policy redact_policy(struct pool *pool, const struct policy *policy, bool hides_all)
{
	struct policy shown = *policy;
	shown.env.set = (struct policy_list){ 0 };
	VECTOR_EACH(entry, &policy->env.set) {
		struct policy_text copy = *entry;
		const size_t length = strcspn(copy.text, "=");
		const bool is_hidden =
			credentials_is_name(copy.text, length) ||
			(hides_all && strlen(copy.text + length) > SECRET_LENGTH_MIN);
		copy.text = is_hidden ? pool_printf(pool, "%.*s=...", (int)length, copy.text)
				      : redact_text(pool, &(struct strings){ 0 },
						    redact_keys(pool, &policy->ai.key_env, NULL,
								copy.text));
		VECTOR_PUSH(pool, &shown.env.set, copy);
	}
	return shown;
}
