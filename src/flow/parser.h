/*
 * What the parser's parts share. After the first error the input reads as if it had ended, so every
 * loop stops by itself, and no function returns NULL for a failure.
 */
#pragma once

#include "flow/rejection.h"

#define PARSER_USE_BASH \
	"wrap that part in bash -c '...', which gets no network, secrets or protected writes"

/* A here-document whose text begins after the next line feed. */
struct document {
	struct redirection *redirection;
	const char *delimiter;
	bool is_quoted;
};

struct parser {
	struct pool *pool;
	struct program *program;
	struct rejection *rejection;
	uint32_t at, end;
	uint32_t last_end; /* of the last word, operator or keyword */
	unsigned depth;
	struct span top_only; /* the last set or exit; empty if there was none */
	struct documents VECTOR(struct document) documents;
	void *names; /* a search tree of the variables */
};

/* scan.c */
void parser_fail(struct parser *parser, uint32_t at, const char *what, const char *hint);
/* The next byte, past any backslash-newline; 0 at the end. */
char parser_peek(struct parser *parser);
bool parser_take(struct parser *parser, const char *text);
/* The same for a whole word. */
bool parser_take_keyword(struct parser *parser, const char *keyword);
bool parser_is_at_keyword(struct parser *parser, const char *keyword);
bool parser_is_at_word(struct parser *parser);
/* Blanks and a comment. */
void parser_skip_blanks(struct parser *parser);
/* Line feeds too. */
void parser_skip_lines(struct parser *parser);
void parser_descend(struct parser *parser);
/* Refuses a set or an exit that came after `at`. */
void parser_leave_subshell(struct parser *parser, uint32_t at);
/* A variable's name if one is next, else NULL. */
const char *parser_take_name(struct parser *parser);
uint32_t parser_intern(struct parser *parser, const char *name, uint32_t at, bool is_assigned);
void parser_forget_names(struct parser *parser);

/* parse_word.c */
struct word *parse_word(struct parser *parser, bool is_value);
void parse_documents(struct parser *parser);

/* parse_simple.c */
struct redirection *parse_redirection(struct parser *parser);
struct node *parse_simple(struct parser *parser);

/* parse.c */
struct node *parse_list(struct parser *parser);
struct node *parser_make_node(struct parser *parser, enum node_kind kind);
