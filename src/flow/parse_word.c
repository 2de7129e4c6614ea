/* Words and here-documents: quoting, expansions and globs. */
#include <ctype.h>

#include "flow/parser.h"

struct builder {
	struct parser *parser;
	struct word *word;
	struct part *last;
	struct buffer text; /* of the last part */
	bool has_bracket;
	bool has_brace, has_brace_list; /* the start of {a,b} or {a..b}, and its comma or dots */
};

static void push_part(struct builder *builder, struct part part)
{
	struct part *const added = pool_alloc(builder->parser->pool, sizeof(*added));
	*added = part;
	*(builder->last ? &builder->last->next : &builder->word->parts) = added;
	builder->last = added;
	builder->text = (struct buffer){ 0 };
}

/* A NUL only starts a part, because even empty quotes make a field. */
static void add_byte(struct builder *builder, char byte, bool is_quoted)
{
	const struct part *const last = builder->last;
	if (!last || last->kind != PART_TEXT || last->is_quoted != is_quoted)
		push_part(builder, (struct part){ PART_TEXT, is_quoted, .text = "" });
	if (byte)
		builder->last->text = buffer_add(builder->parser->pool, &builder->text, byte);
}

static void read_output(struct parser *parser, struct part *part)
{
	const struct here_documents outer = parser->documents;
	if (parser_peek(parser) == '(')
		parser_fail(parser, part->at, "arithmetic is not in the grammar",
			    "use $(expr ...), or " PARSER_USE_BASH);
	parser->documents = (struct here_documents){ 0 };
	part->kind = PART_OUTPUT;
	part->list = parse_list(parser);
	parser_leave_subshell(parser, part->at);
	if (parser->documents.count || !parser_take(parser, ")"))
		parser_fail(parser, part->at, "this $( is not closed",
			    "add ), on a line of its own after any here-document");
	parser->documents = outer;
}

static void read_braced(struct parser *parser, struct part *part)
{
	const char *const name = parser_take_name(parser);
	struct buffer text = { 0 };
	if (name && parser_take(parser, ":-"))
		for (part->text = ""; !strchr("}{$`\\'\"~", parser_peek(parser)); parser->at++)
			part->text = buffer_add(parser->pool, &text, parser_peek(parser));
	if (!name || !parser_take(parser, "}"))
		parser_fail(parser, part->at,
			    "only ${NAME} and ${NAME:-plain text} are in the grammar",
			    "use sed, tr or basename, or " PARSER_USE_BASH);
	part->index = name ? parser_intern(parser, name, part->at, false) : 0;
}

/* Reads what starts with a dollar sign, and refuses what starts with a backtick. */
static void read_expansion(struct builder *builder, bool is_quoted)
{
	struct parser *const parser = builder->parser;
	if (parser_peek(parser) == '`')
		parser_fail(parser, parser->at, "backticks are not in the grammar", "write $(...)");
	struct part part = { .kind = PART_VARIABLE, .is_quoted = is_quoted, .at = parser->at++ };
	const char next = parser_peek(parser);
	const char *const name = parser_take_name(parser);
	if (name) {
		part.index = parser_intern(parser, name, part.at, false);
	} else if (parser_take(parser, "(")) {
		read_output(parser, &part);
		builder->word->has_substitution = true;
	} else if (parser_take(parser, "{")) {
		read_braced(parser, &part);
	} else if (next && strchr("123456789#@?", next)) {
		part.kind = PART_SPECIAL;
		part.index = (uint32_t)next;
		parser->at++;
	} else {
		if (next && (strchr("0$!*-[", next) || (!is_quoted && strchr("'\"", next))))
			parser_fail(parser, part.at,
				    pool_printf(parser->pool, "$%c is not in the grammar", next),
				    "write \\$ for a dollar sign, or " PARSER_USE_BASH);
		add_byte(builder, '$', is_quoted);
		return;
	}
	push_part(builder, part);
}

/* The byte after a backslash, which is never a line feed; 0 at the end. */
static char escaped_byte(const struct parser *parser)
{
	return (char)(parser->at + 1 < parser->end ? parser->program->text.data[parser->at + 1]
						   : '\0');
}

/* Reads the inside of double quotes, or all of a here-document that expands. */
static void read_expanding(struct builder *builder, bool is_document)
{
	struct parser *const parser = builder->parser;
	if (is_document || parser_peek(parser) == '"')
		add_byte(builder, '\0', true);
	for (char next; (next = parser_peek(parser)) && (is_document || next != '"');) {
		if (next == '$' || next == '`') {
			read_expansion(builder, true);
			continue;
		}
		const char after = escaped_byte(parser);
		const bool is_escape =
			next == '\\' && after && strchr(is_document ? "$`\\" : "$`\\\"", after);
		add_byte(builder, (char)(is_escape ? after : next), true);
		parser->at += 1U + is_escape;
	}
}

static void read_quoted(struct builder *builder, char quote)
{
	struct parser *const parser = builder->parser;
	const char *const text = parser->program->text.data;
	const uint32_t start = parser->at++;
	if (quote == '"') {
		read_expanding(builder, false);
	} else {
		add_byte(builder, '\0', true);
		for (; parser->at < parser->end && text[parser->at] != quote; parser->at++)
			add_byte(builder, text[parser->at], true);
	}
	if (!parser_take(parser, (char[]){ quote, '\0' }))
		parser_fail(parser, start, "this quote is not closed", "close it");
}

static void read_tilde(struct builder *builder, bool is_value)
{
	struct parser *const parser = builder->parser;
	const uint32_t at = parser->at++;
	const char next = parser_peek(parser);
	if (parser_is_at_word(parser) && next != '/' && !(is_value && next == ':'))
		parser_fail(parser, at, "only ~ and ~/ expand",
			    "write the full path, or \\~ for the sign itself");
	push_part(builder, (struct part){ PART_VARIABLE, true, at, .index = VARIABLE_HOME });
}

static void read_bare(struct builder *builder, char byte)
{
	struct parser *const parser = builder->parser;
	builder->word->has_glob |=
		byte == '*' || byte == '?' || (byte == ']' && builder->has_bracket);
	builder->has_bracket |= byte == '[';
	add_byte(builder, byte, false);
	parser->at++;
	builder->has_brace_list |=
		builder->has_brace && (byte == ',' || (byte == '.' && parser_peek(parser) == '.'));
	builder->has_brace |= byte == '{';
	if (byte == '}' && builder->has_brace_list)
		parser_fail(parser, builder->word->span.at, "brace expansion is not in the grammar",
			    "write each word out, or quote the braces");
}

static struct builder begin(struct parser *parser)
{
	struct word *const word = pool_alloc(parser->pool, sizeof(*word));
	word->span.at = parser->at;
	return (struct builder){ .parser = parser, .word = word };
}

static struct word *finish(struct builder *builder)
{
	struct word *const word = builder->word;
	struct strings texts = { 0 };
	const struct part *part = word->parts;
	for (; part && part->kind == PART_TEXT; part = part->next)
		VECTOR_PUSH(builder->parser->pool, &texts, part->text);
	word->start = text_list(builder->parser->pool, &texts, "");
	word->is_literal = !part;
	word->span.end = builder->parser->last_end = builder->parser->at;
	return word;
}

struct word *parse_word(struct parser *parser, bool is_value)
{
	struct builder builder = begin(parser);
	/* As in bash, ~ expands at the start, and after = and : in any word like NAME=VALUE. */
	bool may_be_tilde = true,
	     may_be_name = !is_value && !isdigit((unsigned char)parser_peek(parser));
	for (bool is_first = true; parser_is_at_word(parser); is_first = false) {
		const char next = parser_peek(parser);
		if (next == '~' && may_be_tilde) {
			read_tilde(&builder, is_value);
		} else if (next == '\'' || next == '"') {
			read_quoted(&builder, next);
		} else if (next == '$' || next == '`') {
			read_expansion(&builder, false);
		} else if (next == '\\' && escaped_byte(parser)) {
			add_byte(&builder, escaped_byte(parser), true);
			parser->at += 2;
		} else {
			read_bare(&builder, next);
		}
		const bool ends_name = next == '=' && may_be_name && !is_first;
		is_value |= ends_name;
		may_be_tilde = ends_name || (is_value && next == ':');
		may_be_name &= isalnum((unsigned char)next) || next == '_';
	}
	return finish(&builder);
}

/* Moves past the delimiter's line, and returns where that starts. */
static uint32_t find_delimiter(struct parser *parser, const struct here_document *document)
{
	const char *const text = parser->program->text.data;
	const size_t size = strlen(document->delimiter);
	while (parser->at < parser->end) {
		const uint32_t start = parser->at;
		size_t length = 0;
		bool is_same = true;
		while (parser->at < parser->end && text[parser->at] != '\n') {
			const char after = escaped_byte(parser);
			const bool is_pair =
				!document->is_quoted && text[parser->at] == '\\' && after;
			if (!is_pair || after != '\n')
				is_same &= !is_pair && length < size &&
					   text[parser->at] == document->delimiter[length++];
			parser->at += 1U + is_pair;
		}
		parser->at += parser->at < parser->end;
		if (is_same && length == size)
			return start;
	}
	parser_fail(parser, document->redirection->at, "this here-document does not end",
		    "put its delimiter on a line of its own");
	return parser->at;
}

void parse_documents(struct parser *parser)
{
	const struct here_documents documents = parser->documents;
	parser->documents = (struct here_documents){ 0 };
	VECTOR_EACH(document, &documents) {
		struct builder builder = begin(parser);
		const uint32_t start = parser->at, stop = find_delimiter(parser, document);
		const uint32_t after = parser->at, end = parser->end, last_end = parser->last_end;
		parser->at = start;
		parser->end = stop;
		if (!document->is_quoted)
			read_expanding(&builder, true);
		for (; document->is_quoted && parser->at < stop; parser->at++)
			add_byte(&builder, parser->program->text.data[parser->at], true);
		document->redirection->word = finish(&builder);
		parser->at = after;
		parser->end = end;
		parser->last_end = last_end;
	}
}
