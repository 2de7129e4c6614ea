/*
 * What the parser's parts share. After the first error the input reads as if it had ended, so every
 * loop stops by itself, and no function returns NULL for a failure.
 */
#pragma once

#include "flow/rejection.h"

#define PARSER_USE_BASH \
	"wrap that part in bash -c '...', which gets no network, secrets or protected writes"

/* A here-document whose text begins after the next line feed. */
struct here_document {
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
	const struct node *last_set_or_exit; /* or NULL */
	struct here_documents VECTOR(struct here_document) documents;
	json_t *indexes; /* a hash table from each variable's name to its index */
};

/* scan.c */
/* Records a syntax error, unless there is one already. */
void parser_fail(struct parser *parser, uint32_t at, const char *what, const char *hint);
/* The next byte, past any backslash-newline; 0 at the end. */
char parser_peek(struct parser *parser);
bool parser_take(struct parser *parser, const char *text);
/* Like parser_take(), it moves past the text if that is next, but only if it is a whole word. */
bool parser_take_keyword(struct parser *parser, const char *keyword);
bool parser_is_at_word(struct parser *parser);
/* Skips blanks and a comment. */
void parser_skip_blanks(struct parser *parser);
/* Skips line feeds too, and reads the here-documents that follow them. */
void parser_skip_lines(struct parser *parser);
/* Refuses a set or an exit in the subshell that began at `at`. */
void parser_leave_subshell(struct parser *parser, uint32_t at);
/* A variable's name if one is next, else NULL. */
const char *parser_take_name(struct parser *parser);
/* The index of a variable, which is added to the program if it is new. */
uint32_t parser_intern(struct parser *parser, const char *name, uint32_t at, bool is_assigned);

/* parse_word.c */
struct word *parse_word(struct parser *parser, bool is_value);
void parse_documents(struct parser *parser);

/* parse_simple.c */
/* Returns NULL if no redirection is next. */
struct redirection *parse_redirection(struct parser *parser);
struct node *parse_simple(struct parser *parser, struct node *node);

/* parse.c */
struct node *parse_list(struct parser *parser);
