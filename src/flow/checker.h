/* What the checker's parts share. The rules are numbered as in sbxrun-flow(7). */
#pragma once

#include "flow/check.h"
#include "flow/state.h"
#include "policy/destination.h"

enum {
	CHECKER_BYTES_PER_STEP = 16
};

struct checker {
	struct pool *pool;
	const struct facts *facts;
	const struct program *program;
	struct rejection *rejection;
	struct destinations destinations;
	struct state state;
	struct trait {
		bool is_secret;
		bool is_in_environment; /* from the start, so that assigning it exports it */
	} * traits;

	struct label status;
	struct label hard;    /* the guards that choose whether this runs */
	struct label skipped; /* a chain has ended that may have left out a sink */
	struct label seen; /* every command and guard since the innermost capture of output began */
	size_t sinks;	   /* met so far */
	size_t ordered_sinks; /* those of them that do not accept tainted control */
};

/* check.c. `piped` is the label of a pipe that leads straight into the node, or NULL. */
void check_node(struct checker *checker, struct node *node, const struct label *piped);
/* Checks a node on a copy of the state, and returns the label of all that it does. */
struct label check_apart(struct checker *checker, struct node *node, const struct label *piped);
/* Keeps the first. */
void checker_reject(struct checker *checker, struct rejection rejection);
struct label checker_source(struct checker *checker, uint32_t at, const char *prefix,
			    const char *what);
/* The label, with one more step in its trace. */
struct label checker_pass(struct checker *checker, struct label label, uint32_t at,
			  const char *prefix, const char *what);
void checker_assign(struct checker *checker, uint32_t variable, uint32_t at, struct label label,
		    bool exports);

/* check_word.c */
struct word_context {
	bool expands_globs;
	const struct destination *destination; /* whose secrets may appear, or NULL */
	bool has_secret;		       /* set if one does */
};
struct label check_word(struct checker *checker, const struct word *word,
			struct word_context *context);
struct label checker_current_folder(struct checker *checker, uint32_t at);

struct known_path {
	const char *path; /* absolute and normal; NULL if not even a folder of it is known */
	bool is_whole;	  /* else only the folder above */
	const struct zone *zone;
};
struct known_path checker_find_path(struct checker *checker, const struct word *word, size_t skip);

/* check_redirection.c */
struct redirected {
	bool has_input, is_input_a_file;
	struct label input;
	struct label paths;
	/* The first output to a protected path, if any. */
	const struct word *protected;
	struct label protected_path;
};
void check_redirections(struct checker *checker, struct redirection *first,
			struct redirected *redirected);
/* Returns the view where the output is to be opened. */
enum subjail_view check_output(struct checker *checker, const struct word *word, size_t skip,
			       struct redirected *redirected);
/* Once it is known what is written: the sink of a redirection. */
void check_written(struct checker *checker, const struct node *node,
		   const struct redirected *redirected, struct label data);

/* check_command.c */
void check_simple(struct checker *checker, struct node *node, const struct label *piped);
/* Rejects the node if the variable that it assigns is a secret. */
void checker_refuse_secret(struct checker *checker, const struct node *node, uint32_t variable);

/* check_sink.c */
struct inputs {
	struct label of[INPUT_KIND_COUNT];
	const char *tainted_argument; /* names the first one */
};
struct label checker_control(const struct checker *checker);
/* Returns whether the destination is known. */
bool check_destination(struct checker *checker, const struct node *node,
		       const struct destination *listed, struct destination *destination);
void check_sinks(struct checker *checker, const struct node *node,
		 const struct destination *destination, const struct inputs *inputs);
/* The sink of a shell that is given `text` as the word after -c, or with NULL as its stdin. */
void check_shell(struct checker *checker, const struct node *node, const struct word *word,
		 struct label text);
