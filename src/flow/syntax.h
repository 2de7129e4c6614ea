/* A parsed program, and the grants that the checker writes on it for the interpreter. */
#pragma once

#include <stdint.h>

#include "base/text.h"
#include "flow/subjail_kind.h"

enum {
	PROGRAM_BYTES_MAX = 256 << 10,
	PROGRAM_DEPTH_MAX = 32,
};

/* Offsets into the program's text. */
struct span {
	uint32_t at, end;
};

/*
 * The indexes of the variables that every program has. A program cannot name the last one: the
 * checker uses it to track whether tainted data has decided "set -o pipefail".
 */
enum {
	VARIABLE_HOME,
	VARIABLE_TASK_DIR,
	VARIABLE_PWD,
	VARIABLE_PIPEFAIL,
};

enum part_kind {
	PART_TEXT,
	PART_VARIABLE, /* `index` of the variable; `text` is what follows ":-", or NULL */
	PART_SPECIAL,  /* `index` is the character: 1 to 9, #, @ or ? */
	PART_OUTPUT,   /* $(list) */
};

/* A word is a list of parts, each of them plain text or one expansion. */
struct part {
	enum part_kind kind;
	bool is_quoted;
	uint32_t at, index;
	const char *text;
	struct node *list;
	struct part *next;
};

struct word {
	struct span span;
	struct part *parts;
	const char *start; /* its text up to the first expansion */
	bool is_literal;   /* it has no expansion */
	bool has_glob, has_substitution;
	struct word *next;
};

enum redirection_kind {
	REDIRECT_READ,
	REDIRECT_WRITE,
	REDIRECT_APPEND,
	REDIRECT_DOCUMENT,
	REDIRECT_STRING,
	REDIRECT_COPY, /* 2>&1 or 1>&2, which has no word */
};

struct redirection {
	enum redirection_kind kind;
	int fd;
	bool has_both; /* &> and &>> redirect descriptor 2 as well */
	uint32_t at;
	struct word *word;
	enum subjail_view view; /* set by the checker: the view in which the path is opened */
	struct redirection *next;
};

struct assignment {
	uint32_t at, variable;
	struct word *value; /* NULL for a bare name after export or read */
	struct assignment *next;
};

enum builtin {
	BUILTIN_NONE,
	BUILTIN_CD,
	BUILTIN_PWD,
	BUILTIN_EXPORT,
	BUILTIN_READ,
	BUILTIN_ECHO,
	BUILTIN_TRUE,
	BUILTIN_FALSE,
	BUILTIN_SET,
	BUILTIN_EXIT,
};

enum shell_option {
	OPTION_ERREXIT = 1 << 0,
	OPTION_NOUNSET = 1 << 1,
	OPTION_XTRACE = 1 << 2,
	OPTION_PIPEFAIL = 1 << 3,
};

/* What follows "with". */
struct rights {
	bool is_given, has_net, has_write, is_clean;
	const char *destination; /* after "net=", or NULL */
};

/* All that a command's jail may do. */
struct grant {
	enum subjail_view view;
	bool has_stdin, has_net, has_env, has_secret;
	bool expands_globs;
	/* Both are NULL if it is not known. The command then keeps to the first that it reaches. */
	const char *destination, *destination_name;
	const char *dir; /* where a command without files starts, or NULL for / */
	/* The word that names curl's or wget's output, after `output_skip` bytes; or NULL. */
	const struct word *output;
	size_t output_skip;
	enum subjail_view output_view;
};

struct simple {
	struct assignment *assignments;
	struct word *words; /* the first is the literal name */
	struct rights rights;
	enum builtin builtin;
	struct assignment *targets;   /* of export and read */
	const char *separators;	      /* read's IFS, or NULL */
	bool is_raw;		      /* read -r */
	unsigned turns_on, turns_off; /* set's enum shell_option */
	struct grant grant;
};

enum node_kind {
	NODE_SIMPLE,
	NODE_LIST,     /* its items are `first` and those that follow by `next` */
	NODE_CHAIN,    /* items joined by && and || */
	NODE_PIPELINE, /* items joined by | */
	NODE_SUBSHELL, /* ( body ) */
	NODE_IF,       /* its items are arms, and `body` is what follows else */
	NODE_ARM,      /* here and in while and until, `first` is the condition */
	NODE_WHILE,
	NODE_UNTIL,
	NODE_FOR,
};

struct node {
	enum node_kind kind;
	struct span span;
	bool is_alternative; /* it follows || */
	bool is_negated;     /* a pipeline after ! */
	bool has_sink;	     /* set by the checker on a pipeline's stage; see start_drain() */
	struct node *first, *body, *next;
	struct redirection *redirections;
	struct simple *simple;
	uint32_t variable;  /* of for */
	struct word *words; /* of for */
};

struct program {
	struct bytes text;
	struct node *root;
	struct strings variables; /* their names, by index */
	struct VECTOR(
		const struct node *) commands; /* those that get a jail, in the text's order */
};

/* Declares `item` as each element of a linked list in turn. */
#define LINKED_EACH(item, head) for (__auto_type item = (head); (item); (item) = (item)->next)

/* Whether there is a word, and it is written out as one of the words of `choices`. */
static inline bool word_is(const struct word *word, const char *choices)
{
	return word && word->is_literal && text_has_word(choices, word->start);
}

struct buffer VECTOR(char);

/* Appends a byte, and returns all that the buffer holds as a string. */
static inline const char *buffer_add(struct pool *pool, struct buffer *buffer, char byte)
{
	VECTOR_PUSH(pool, buffer, byte);
	VECTOR_PUSH(pool, buffer, '\0');
	buffer->count--;
	return buffer->items;
}
