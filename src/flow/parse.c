/* Lists, chains, pipelines and compound commands. */
#include "flow/parse.h"

#include <string.h>

#include "base/cleanup.h"
#include "flow/parser.h"

struct node *parser_make_node(struct parser *parser, enum node_kind kind)
{
	struct node *const node = pool_alloc(parser->pool, sizeof(*node));
	node->kind = kind;
	node->span = (struct span){ parser->at, parser->at };
	return node;
}

static void expect(struct parser *parser, const struct node *opener, const char *keyword)
{
	if (!parser_take_keyword(parser, keyword))
		parser_fail(parser, parser_peek(parser) ? parser->at : opener->span.at,
			    pool_printf(parser->pool, "%s is missing", keyword),
			    "add it after a ; or on a new line");
}

static struct node *parse_body(struct parser *parser)
{
	struct node *const list = parse_list(parser);
	if (!list->first)
		parser_fail(parser, parser->at, "a command is missing here",
			    "write one, such as true");
	return list;
}

static void parse_loop_body(struct parser *parser, struct node *node)
{
	expect(parser, node, "do");
	node->body = parse_body(parser);
	expect(parser, node, "done");
}

static void parse_if(struct parser *parser, struct node *node)
{
	struct node **tail = &node->first;
	do {
		struct node *const arm = *tail = parser_make_node(parser, NODE_ARM);
		tail = &arm->next;
		arm->first = parse_body(parser);
		expect(parser, node, "then");
		arm->body = parse_body(parser);
	} while (parser_take_keyword(parser, "elif"));
	if (parser_take_keyword(parser, "else"))
		node->body = parse_body(parser);
	expect(parser, node, "fi");
}

static void parse_for(struct parser *parser, struct node *node)
{
	parser_skip_blanks(parser);
	const char *const name = parser_take_name(parser);
	parser_skip_lines(parser);
	if (!name || !parser_take_keyword(parser, "in"))
		parser_fail(parser, node->span.at, "only for NAME in WORD... is in the grammar",
			    "write for x in \"$@\", or for i in $(seq 10)");
	node->variable = name ? parser_intern(parser, name, node->span.at, true) : 0;
	struct word **tail = &node->words;
	for (parser_skip_blanks(parser); parser_is_at_word(parser); parser_skip_blanks(parser)) {
		*tail = parse_word(parser, false);
		tail = &(*tail)->next;
	}
	parser_take(parser, ";");
	parser_skip_lines(parser);
	parse_loop_body(parser, node);
}

static void parse_subshell(struct parser *parser, struct node *node)
{
	if (parser_peek(parser) == '(')
		parser_fail(parser, node->span.at, "arithmetic is not in the grammar",
			    "use test or expr, or write ( ( for two subshells");
	node->body = parse_body(parser);
	parser_leave_subshell(parser, node->span.at);
	if (!parser_take(parser, ")"))
		parser_fail(parser, node->span.at, "this ( is not closed", "add )");
}

static void parse_group(struct parser *parser, struct node *node)
{
	node->body = parse_body(parser);
	expect(parser, node, "}");
}

static void parse_while(struct parser *parser, struct node *node)
{
	node->first = parse_body(parser);
	parse_loop_body(parser, node);
}

/* A compound command starts with its opener, and `parse` reads the rest of it. */
static const struct compound {
	const char *opener;
	enum node_kind kind;
	void (*parse)(struct parser *parser, struct node *node);
} compounds[] = {
	{ "(", NODE_SUBSHELL, parse_subshell },
	{ "{", NODE_GROUP, parse_group },
	{ "if", NODE_IF, parse_if },
	{ "for", NODE_FOR, parse_for },
	{ "while", NODE_WHILE, parse_while },
	{ "until", NODE_UNTIL, parse_while },
};

static const struct compound *take_opener(struct parser *parser)
{
	for (const struct compound *row = compounds; row < compounds + ARRAY_SIZE(compounds); row++)
		if (row->kind == NODE_SUBSHELL ? parser_take(parser, row->opener)
					       : parser_take_keyword(parser, row->opener))
			return row;
	return NULL;
}

static struct node *parse_command(struct parser *parser)
{
	const uint32_t at = parser->at;
	const struct compound *const compound = take_opener(parser);
	if (!compound)
		return parse_simple(parser);

	struct node *const node = parser_make_node(parser, compound->kind);
	parser_descend(parser);
	node->span.at = at;
	compound->parse(parser, node);
	parser->depth--;
	parser_skip_blanks(parser);
	for (struct redirection **tail = &node->redirections; (*tail = parse_redirection(parser));
	     tail = &(*tail)->next)
		parser_skip_blanks(parser);
	node->span.end = parser->last_end;
	return node;
}

static bool take_pipe(struct parser *parser)
{
	struct parser ahead = *parser;
	return !parser_take(&ahead, "||") && parser_take(parser, "|");
}

static struct node *wrap(struct parser *parser, enum node_kind kind, struct node *first,
			 uint32_t at)
{
	struct node *const node = parser_make_node(parser, kind);
	node->span = (struct span){ at, parser->last_end };
	node->first = first;
	return node;
}

static struct node *parse_pipeline(struct parser *parser)
{
	const uint32_t at = parser->at;
	const bool is_negated = parser_take_keyword(parser, "!");
	parser_skip_blanks(parser);
	struct node *const first = parse_command(parser);
	for (struct node *last = first; take_pipe(parser); last = last->next) {
		parser_skip_lines(parser);
		last->next = parse_command(parser);
		parser_leave_subshell(parser, at);
	}
	if (!first->next && !is_negated)
		return first;
	struct node *const node = wrap(parser, NODE_PIPELINE, first, at);
	node->is_negated = is_negated;
	return node;
}

static struct node *parse_chain(struct parser *parser)
{
	struct node *const first = parse_pipeline(parser);
	for (struct node *last = first;; last = last->next) {
		const bool is_alternative = parser_take(parser, "||");
		if (!is_alternative && !parser_take(parser, "&&"))
			return first->next ? wrap(parser, NODE_CHAIN, first, first->span.at)
					   : first;
		parser_skip_lines(parser);
		last->next = parse_pipeline(parser);
		last->next->is_alternative = is_alternative;
	}
}

static bool is_at_list_end(struct parser *parser)
{
	static const char *const closers[] = { "then", "elif", "else", "fi", "do", "done", "}" };
	const char next = parser_peek(parser);
	for (size_t i = 0; i < ARRAY_SIZE(closers); i++)
		if (closers[i][0] == next && parser_is_at_keyword(parser, closers[i]))
			return true;
	return !next || next == ')';
}

struct node *parse_list(struct parser *parser)
{
	struct node *const list = parser_make_node(parser, NODE_LIST);
	struct node **tail = &list->first;
	for (parser_skip_lines(parser); !is_at_list_end(parser); parser_skip_lines(parser)) {
		*tail = parse_chain(parser);
		tail = &(*tail)->next;
		if (parser_peek(parser) == '&')
			parser_fail(parser, parser->at,
				    "& is not in the grammar: no process outlives its command",
				    "quote it if it is part of a URL, or " PARSER_USE_BASH);
		if (!parser_take(parser, ";") && parser_peek(parser) != '\n' &&
		    !is_at_list_end(parser))
			parser_fail(parser, parser->at, "this cannot follow the command before it",
				    "put a ; or a new line between them");
	}
	return list;
}

bool parse_program(struct pool *pool, struct bytes text, struct program *program,
		   struct rejection *rejection)
{
	static const char *const names[] = { [VARIABLE_HOME] = "HOME",
					     [VARIABLE_TASK_DIR] = "TASK_DIR",
					     [VARIABLE_PWD] = "PWD",
					     [VARIABLE_PIPEFAIL] = "pipefail " };
	struct parser parser = {
		.pool = pool, .program = program, .rejection = rejection, .indexes = json_object()
	};
	*program = (struct program){ .text = text };
	*rejection = (struct rejection){ 0 };
	if (text.size > PROGRAM_BYTES_MAX)
		parser_fail(&parser, 0, "the program has more than 256 KiB",
			    "put its data in files, or split it");
	else if (strlen(text.data) != text.size)
		parser_fail(&parser, (uint32_t)strlen(text.data), "the program holds a NUL byte",
			    "remove it");
	else
		parser.end = (uint32_t)text.size;

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		parser_intern(&parser, names[i], 0, false);
	program->root = parse_list(&parser);
	if (parser_peek(&parser))
		parser_fail(&parser, parser.at, "this closes nothing",
			    "remove it, or check the lines above it");
	parse_documents(&parser);
	json_decref(parser.indexes);
	return !rejection->code;
}
