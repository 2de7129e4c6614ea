#include "git/config.h"

#include <ctype.h>

#include "base/account.h"
#include "base/home.h"
#include "base/path.h"
#include "base/text.h"

struct parser {
	const char *next, *end;
	char *out; /* strings are stored one after another; none is longer than its source */
	unsigned line;
	struct git_setting setting;
};

/* The end of the text reads as a line end. */
static char take(struct parser *parser)
{
	if (parser->next == parser->end)
		return '\n';
	char c = *parser->next++;
	if (c == '\r' && parser->next < parser->end && *parser->next == '\n')
		c = *parser->next++;
	parser->line += c == '\n';
	return c;
}

static bool is_space(char c)
{
	return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

static bool is_name(char c)
{
	return isalnum((unsigned char)c) || c == '-';
}

static bool parse_subsection(struct parser *parser, char c)
{
	for (; is_space(c); c = take(parser))
		if (c == '\n')
			return false;
	if (c != '"')
		return false;
	/* Both spellings at once: [a.b "c"] has the subsection "b.c". */
	if (parser->setting.subsection)
		parser->out[-1] = '.';
	else
		parser->setting.subsection = parser->out;
	while ((c = take(parser)) != '"') {
		if (c == '\\')
			c = take(parser);
		if (c == '\n')
			return false;
		*parser->out++ = c;
	}
	*parser->out++ = '\0';
	return take(parser) == ']';
}

static bool parse_section(struct parser *parser)
{
	char *const name = parser->out;
	char c;
	while (is_name(c = take(parser)) || c == '.')
		*parser->out++ = (char)tolower((unsigned char)c);
	*parser->out++ = '\0';
	parser->setting = (struct git_setting){ .section = name };

	/* [section.subsection] is the old spelling. */
	char *const dot = strchr(name, '.');
	if (dot) {
		*dot = '\0';
		parser->setting.subsection = dot + 1;
	}
	return c == ']' ? dot || name[0] : is_space(c) && parse_subsection(parser, c);
}

static bool parse_escape(struct parser *parser)
{
	static const char written[] = "tbn\\\"", meant[] = "\t\b\n\\\"";
	const char c = take(parser);
	const char *const found = c ? strchr(written, c) : NULL;
	if (found)
		*parser->out++ = meant[found - written];
	return found || c == '\n';
}

static bool parse_value(struct parser *parser)
{
	char *const start = parser->out;
	char *end = start; /* of the value without trailing space */
	bool in_quotes = false, in_comment = false;
	for (char c; (c = take(parser)) != '\n';) {
		in_comment |= !in_quotes && (c == ';' || c == '#');
		if (in_comment)
			continue;
		if (is_space(c) && !in_quotes) {
			if (parser->out > start)
				*parser->out++ = c;
			continue;
		}
		if (c == '"')
			in_quotes = !in_quotes;
		else if (c != '\\')
			*parser->out++ = c;
		else if (!parse_escape(parser))
			return false;
		end = parser->out;
	}
	*end = '\0';
	parser->out = end + 1;
	parser->setting.value = start;
	return !in_quotes;
}

static bool parse_setting(struct parser *parser, char c)
{
	if (!isalpha((unsigned char)c))
		return false;
	parser->setting.key = parser->out;
	for (; is_name(c); c = take(parser))
		*parser->out++ = (char)tolower((unsigned char)c);
	*parser->out++ = '\0';
	while (c == ' ' || c == '\t')
		c = take(parser);
	parser->setting.value = "true";
	return c == '\n' || (c == '=' && parse_value(parser));
}

int gitconfig_parse(struct pool *pool, struct bytes text, struct git_settings *settings,
		    struct error *err)
{
	struct parser parser = {
		.next = text.data + (text_starts(text.data, "\xef\xbb\xbf") ? 3 : 0),
		.end = text.data + text.size,
		.out = pool_alloc(pool, text.size + 4),
		.line = 1,
		.setting.section = "",
	};
	while (parser.next < parser.end) {
		const unsigned line = parser.line;
		char c = take(&parser);
		if (c == '#' || c == ';')
			while (c != '\n')
				c = take(&parser);
		if (is_space(c))
			continue;
		if (!(c == '[' ? parse_section(&parser) : parse_setting(&parser, c)))
			return error_set(err, 0, "line %u is not valid git configuration", line);
		if (c != '[')
			VECTOR_PUSH(pool, settings, parser.setting);
	}
	return 0;
}

bool gitconfig_is(const struct git_setting *setting, const char *section, const char *key)
{
	return !setting->subsection && text_equal(setting->section, section) &&
	       text_equal(setting->key, key);
}

const char *gitconfig_get(const struct git_settings *settings, const char *section,
			  const char *subsection, const char *key)
{
	const char *value = NULL;
	VECTOR_EACH(setting, settings)
		if (text_equal(setting->section, section) && text_equal(setting->key, key) &&
		    (subsection && setting->subsection ? text_equal(subsection, setting->subsection)
						       : subsection == setting->subsection))
			value = setting->value;
	return value;
}

void gitconfig_add(struct pool *pool, struct git_settings *settings, const char *section,
		   const char *subsection, const char *key, const char *value)
{
	if (value)
		VECTOR_PUSH(pool, settings,
			    (struct git_setting){ section, subsection, key, value, NULL });
}

const char *gitconfig_name(struct pool *pool, const struct git_setting *setting)
{
	if (!setting->subsection)
		return pool_printf(pool, "%s.%s", setting->section, setting->key);
	return pool_printf(pool, "%s.%s.%s", setting->section, setting->subsection, setting->key);
}

bool gitconfig_is_true(const char *value)
{
	return value && (strcasecmp(value, "true") == 0 || strcasecmp(value, "yes") == 0 ||
			 strcasecmp(value, "on") == 0 || strtol(value, NULL, 0) != 0);
}

bool gitconfig_is_sha256(const struct git_settings *settings)
{
	const char *const format = gitconfig_get(settings, "extensions", NULL, "objectformat");
	return format && text_equal(format, "sha256");
}

const char *gitconfig_strip_optional(const char *value)
{
	return text_starts(value, GIT_OPTIONAL) ? value + strlen(GIT_OPTIONAL) : value;
}

const char *gitconfig_path(struct pool *pool, const char *dir, const char *value, struct error *err)
{
	const char *const path = gitconfig_strip_optional(value);
	if (path[0] != '~')
		return path_join(pool, dir, path);
	const size_t length = strcspn(path + 1, "/");
	struct account user = { .home = length ? NULL : home_dir(pool) };
	if (length && account_named(pool, pool_strndup(pool, path + 1, length), &user, err) < 0)
		return NULL;
	return user.home ? pool_printf(pool, "%s%s", user.home, path + 1 + length)
			 : path_join(pool, dir, path);
}

static const char *quote(struct pool *pool, const char *text)
{
	text = text_replace(pool, text, "\\", "\\\\");
	text = text_replace(pool, text, "\"", "\\\"");
	return pool_printf(pool, "\"%s\"", text_replace(pool, text, "\n", "\\n"));
}

const char *gitconfig_format(struct pool *pool, const struct git_settings *settings)
{
	struct strings lines = { 0 };
	VECTOR_EACH(setting, settings) {
		const char *header = setting->section;
		if (setting->subsection)
			header = pool_printf(pool, "%s %s", header,
					     quote(pool, setting->subsection));
		const char *const value = quote(pool, setting->value);
		VECTOR_PUSH(pool, &lines,
			    pool_printf(pool, "[%s]\n\t%s = %s", header, setting->key, value));
	}
	return text_join(pool, &lines, "", '\n').data;
}
