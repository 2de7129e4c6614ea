#include "record/credentials.h"

#include <strings.h>

#include "base/cleanup.h"
#include "base/text.h"

#define NAME_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
#define BLANKS " \t"
#define QUOTES "\"'"
#define ENDS BLANKS QUOTES "\r\n;&|<>()`$\\"
#define CUT "..."

enum {
	/* The least length of a token that is recognised by its prefix alone. */
	TOKEN_LENGTH_MIN = 20
};

/* Bytes of a text; empty if there is no credential. */
struct span {
	const char *start, *end;
};

static bool ends_with(const char *name, size_t length, const char *suffix)
{
	return length >= strlen(suffix) &&
	       strncasecmp(name + length - strlen(suffix), suffix, strlen(suffix)) == 0;
}

static bool is_word(const char *name, size_t length, const char *word)
{
	return length == strlen(word) && ends_with(name, length, word);
}

bool credentials_is_name(const char *name, size_t length)
{
	static const char *const endings[] = {
		"token",       "secret",	"password", "passwd", "passphrase", "credential",
		"credentials", "authorization", "cookie",   "bearer", "apikey",	    "_key",
		"-key",	       "_pass",		"-pass",    "_pwd",   "_auth",	    "-auth",
	};
	/* sort(1) has an option --key, which holds no secret. */
	if (is_word(name, length, "--key"))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(endings); i++)
		if (ends_with(name, length, endings[i]))
			return true;
	return false;
}

static bool is_user_option(const char *name, size_t length)
{
	return is_word(name, length, "-u") || is_word(name, length, "--user") ||
	       is_word(name, length, "--proxy-user");
}

size_t credentials_length(const char *text)
{
	size_t length = strcspn(text, ENDS);
	/* "&NAME=" continues a query. To a shell it is only an assignment, so it can be cut. */
	while (text[length] == '&' &&
	       text[length + 1 + strspn(text + length + 1, NAME_BYTES ".%[]")] == '=')
		length += 1 + strcspn(text + length + 1, ENDS);
	return length;
}

/* The value after any quote that opens it. */
static struct span value_at(const char *text)
{
	const char *const open = text + (*text == '\\');
	const char *const start = *open == '"' || *open == '\'' ? open + 1 : text;
	return (struct span){ start, start + credentials_length(start) };
}

/* The password in USER:PASSWORD. Two numbers are a user and a group instead. */
static struct span password_in(struct span value)
{
	const char *const colon = memchr(value.start, ':', (size_t)(value.end - value.start));
	const bool is_ids = value.start + strspn(value.start, "0123456789:") >= value.end;
	return (struct span){ colon && !is_ids ? colon + 1 : value.end, value.end };
}

/* What follows the colon of a header or of a member of JSON. */
static struct span header_value(const char *name, size_t length, const char *text)
{
	text += strspn(text, BLANKS);
	if (is_word(name, length, "cookie") && !strchr(QUOTES, *text)) {
		/* NAME=VALUE pairs, with "; " between them. */
		struct span pairs = value_at(text);
		while (text_starts(pairs.end, "; ") &&
		       pairs.end[2 + strspn(pairs.end + 2, NAME_BYTES)] == '=')
			pairs.end = value_at(pairs.end + 2).end;
		return pairs;
	}
	/* The scheme, such as Basic, stays. */
	const size_t scheme = strspn(text, NAME_BYTES);
	const bool has_scheme = ends_with(name, length, "authorization") && text[scheme] == ' ' &&
				scheme <= strlen("Negotiate");
	return value_at(has_scheme ? text + scheme + strspn(text + scheme, BLANKS) : text);
}

static bool is_token(const char *name, size_t length)
{
	static const char *const prefixes[] = { "sk-",	 "sk_live_", "ghp_",	    "gho_",
						"ghs_",	 "ghu_",     "github_pat_", "glpat-",
						"xoxb-", "xoxp-",    "AKIA",	    "AIza" };
	for (size_t i = 0; length >= TOKEN_LENGTH_MIN && i < ARRAY_SIZE(prefixes); i++)
		if (text_starts(name, prefixes[i]))
			return true;
	return false;
}

/* The credential that the word at `name` is, or that follows it as its value. */
static struct span find_credential(const char *name, size_t length)
{
	const char *const after = name + length;
	const char *const next = after + (*after == '=' ? 1 : strspn(after, BLANKS));
	if (is_token(name, length))
		return (struct span){ name, after };
	if (is_user_option(name, length))
		return password_in(value_at(next));
	if (text_starts(name, "-u") && *after == ':')
		return password_in(value_at(name));
	if (!credentials_is_name(name, length))
		return (struct span){ after, after };
	const char *const colon = after + strspn(after, QUOTES "\\");
	if (*colon == ':')
		return header_value(name, length, colon + 1);
	const bool takes_word =
		(*name == '-' || is_word(name, length, "bearer")) && next > after && *next != '-';
	return *after == '=' || takes_word ? value_at(next) : (struct span){ after, after };
}

const char *credentials_cut(struct pool *pool, const char *text)
{
	/* A cut adds at most two bytes, and comes after a name of at least two. */
	char *const result = pool_alloc(pool, strlen(text) * 2 + 1);
	char *out = result;
	while (*text) {
		const size_t length = strspn(text, NAME_BYTES);
		const struct span found =
			length ? find_credential(text, length) : (struct span){ text, text };
		if (found.start < found.end) {
			out = stpcpy(mempcpy(out, text, (size_t)(found.start - text)), CUT);
			text = found.end;
		} else {
			out = mempcpy(out, text, length ? length : 1);
			text += length ? length : 1;
		}
	}
	return result;
}

const char *credentials_cut_argument(struct pool *pool, const char *before, const char *argument)
{
	const size_t word = strspn(argument, NAME_BYTES);
	const bool is_joined = *argument == '-' && argument[word] == '=';
	const char *const option = is_joined ? argument : before;
	const size_t length = is_joined ? word : strlen(before);
	struct span value = { is_joined ? argument + word + 1 : argument,
			      argument + strlen(argument) };
	if (is_user_option(option, length))
		value = password_in(value);
	else if (*option != '-' || !credentials_is_name(option, length) ||
		 (!is_joined && *argument == '-'))
		return argument;
	const size_t cut = credentials_length(value.start);
	return cut ? pool_printf(pool, "%.*s" CUT "%s", (int)(value.start - argument), argument,
				 value.start + cut)
		   : argument;
}
