/* A parsed program, and the grants that the checker writes on it for the interpreter. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/pool.h"
#include "flow/subjail_kind.h"

enum {
	PROGRAM_BYTES_MAX = 256 << 10,
	PROGRAM_DEPTH_MAX = 32,
};

/* Offsets into the program's text. */
struct span {
	uint32_t at, end;
};

/* Every program has these variables. The last is no name, and stands for that option. */
enum {
	VARIABLE_HOME,
	VARIABLE_TASK_DIR,
	VARIABLE_PWD,
	VARIABLE_PIPEFAIL,
};

enum part_kind {
	PART_TEXT,
	PART_VARIABLE, /* `index` of the variable; `text` is what follows ":-", or NULL */
	PART_ARGUMENT, /* `index` from 1 */
	PART_COUNT,
	PART_ALL,
	PART_STATUS,
	PART_OUTPUT, /* of `list` */
};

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
	bool has_glob;
	struct word *next;
};

enum redirection_kind {
	REDIRECT_READ,
	REDIRECT_WRITE,
	REDIRECT_APPEND,
	REDIRECT_DOCUMENT,
	REDIRECT_STRING,
	REDIRECT_COPY, /* of the other one of descriptors 1 and 2; it has no word */
};

struct redirection {
	enum redirection_kind kind;
	int fd;
	bool has_both; /* descriptor 2 as well */
	struct span span;
	struct word *word;
	enum subjail_view view; /* granted: where the path is opened */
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
	bool has_net, has_write, is_clean;
	const char *destination; /* after "net=", or NULL */
};

/* All that a command's jail may do. */
struct grant {
	enum subjail_view view;
	bool has_stdin, has_net, has_env, has_secret;
	bool expands_globs;
	const char *destination,
		*destination_name; /* NULL with `has_net` for the first that it reaches */
	const char *dir;	   /* where it starts without files, or NULL for / */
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
	NODE_LIST,     /* `first` and its `next` */
	NODE_CHAIN,    /* the same, each but the first with `is_alternative` for || */
	NODE_PIPELINE, /* the same */
	NODE_SUBSHELL, /* `body` */
	NODE_GROUP,
	NODE_IF,  /* `first` is the first arm, and `body` what follows else */
	NODE_ARM, /* `first` is the condition, like in the next two */
	NODE_WHILE,
	NODE_UNTIL,
	NODE_FOR,
};

struct node {
	enum node_kind kind;
	struct span span;
	bool is_alternative, is_negated;
	bool has_sink; /* granted, for a stage of a pipeline: its output never meets a closed pipe
			*/
	struct node *first, *body, *next;
	struct redirection *redirections;
	struct simple *simple;
	uint32_t variable;  /* of for */
	struct word *words; /* of for */
};

/* A simple command that gets a jail. */
struct launched {
	const struct node *node;
};

struct program {
	struct bytes text;
	struct node *root;
	struct strings variables;
	struct VECTOR(struct launched) commands;
};

/* Declares `item` as each element of a linked list in turn. */
#define CHAIN_EACH(item, head) for (__auto_type item = (head); (item); (item) = (item)->next)
