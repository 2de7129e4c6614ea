/* The parser's view of the text: bytes, operators, keywords and names. */
#include <ctype.h>
#include <search.h>

#include "base/text.h"
#include "flow/parser.h"

void parser_fail(struct parser *parser, uint32_t at, const char *what, const char *hint)
{
	const struct bytes text = parser->program->text;
	if (!parser->rejection->code)
		*parser->rejection = (struct rejection){
			.code = "syntax",
			.span = { at, at + (uint32_t)strcspn(text.data + at, "\n") },
			.sink = what,
			.hint = hint
		};
}

char parser_peek(struct parser *parser)
{
	const char *const text = parser->program->text.data;
	while (parser->at + 1 < parser->end && text[parser->at] == '\\' &&
	       text[parser->at + 1] == '\n')
		parser->at += 2;
	return (char)(parser->at < parser->end && !parser->rejection->code ? text[parser->at]
									   : '\0');
}

bool parser_take(struct parser *parser, const char *text)
{
	const uint32_t start = parser->at;
	for (; *text; text++, parser->at++) {
		if (parser_peek(parser) != *text) {
			parser->at = start;
			return false;
		}
	}
	parser->last_end = parser->at;
	return true;
}

bool parser_is_at_word(struct parser *parser)
{
	return !strchr(" \t\n;&|()<>", parser_peek(parser));
}

bool parser_take_keyword(struct parser *parser, const char *keyword)
{
	const uint32_t start = parser->at, last_end = parser->last_end;
	if (parser_take(parser, keyword) && !parser_is_at_word(parser))
		return true;
	parser->at = start;
	parser->last_end = last_end;
	return false;
}

bool parser_is_at_keyword(struct parser *parser, const char *keyword)
{
	struct parser ahead = *parser;
	return parser_take_keyword(&ahead, keyword);
}

void parser_skip_blanks(struct parser *parser)
{
	while (parser_peek(parser) == ' ' || parser_peek(parser) == '\t')
		parser->at++;
	if (parser_peek(parser) == '#')
		while (parser->at < parser->end && parser->program->text.data[parser->at] != '\n')
			parser->at++;
}

void parser_skip_lines(struct parser *parser)
{
	for (parser_skip_blanks(parser); parser_peek(parser) == '\n'; parser_skip_blanks(parser)) {
		parser->at++;
		parse_documents(parser);
	}
}

void parser_descend(struct parser *parser)
{
	if (++parser->depth > PROGRAM_DEPTH_MAX)
		parser_fail(parser, parser->at, "the program nests more than 32 deep",
			    "split it into several");
}

void parser_leave_subshell(struct parser *parser, uint32_t at)
{
	if (parser->top_only.end && parser->top_only.at >= at)
		parser_fail(
			parser, parser->top_only.at,
			"set and exit are not allowed in a subshell, a substitution or a pipeline",
			"move it out, or use { ...; } in place of ( ... )");
}

const char *parser_take_name(struct parser *parser)
{
	const char first = parser_peek(parser);
	const uint32_t start = parser->at;
	if (!isalpha((unsigned char)first) && first != '_')
		return NULL;
	while (isalnum((unsigned char)parser_peek(parser)) || parser_peek(parser) == '_')
		parser->at++;
	char *const name = pool_alloc(parser->pool, parser->at - start + 1), *out = name;
	for (const char *next = parser->program->text.data + start;
	     next < parser->program->text.data + parser->at; next++)
		if (*next != '\\' && *next != '\n')
			*out++ = *next;
	return name;
}

static bool is_special(const char *name)
{
	return !islower((unsigned char)*name) &&
	       (text_starts(name, "BASH_") ||
		text_has_word(
			"_ BASH BASHOPTS BASHPID CDPATH DIRSTACK EPOCHREALTIME EPOCHSECONDS EUID "
			"EXECIGNORE FUNCNAME GLOBIGNORE GROUPS HISTCMD HOSTNAME HOSTTYPE IFS "
			"LINENO MACHTYPE "
			"OLDPWD OPTARG OPTERR OPTIND OSTYPE PIPESTATUS POSIXLY_CORRECT PPID PS4 "
			"RANDOM SECONDS SHELLOPTS "
			"SHLVL SRANDOM TMOUT UID",
			name));
}

struct name {
	const char *text;
	uint32_t index;
};

static int compare_names(const void *a, const void *b)
{
	return strcmp(((const struct name *)a)->text, ((const struct name *)b)->text);
}

uint32_t parser_intern(struct parser *parser, const char *name, uint32_t at, bool is_assigned)
{
	struct strings *const variables = &parser->program->variables;
	if (is_assigned && text_equal(name, "PWD"))
		parser_fail(parser, at, "PWD cannot be assigned", "use cd");
	struct name *const *const known =
		tfind(&(struct name){ name, 0 }, &parser->names, compare_names);
	if (known)
		return (*known)->index;
	if (is_special(name))
		parser_fail(
			parser, at,
			pool_printf(parser->pool, "%.80s is one of bash's special variables", name),
			"choose another name, or " PARSER_USE_BASH);
	struct name *const added = pool_alloc(parser->pool, sizeof(*added));
	*added = (struct name){ name, (uint32_t)variables->count };
	VECTOR_PUSH(parser->pool, variables, name);
	if (!tsearch(added, &parser->names, compare_names))
		parser_fail(parser, at, "there is no memory for it", "try again");
	return added->index;
}

static void keep_name(void *name)
{
	(void)name;
}

void parser_forget_names(struct parser *parser)
{
	tdestroy(parser->names, keep_name);
}
