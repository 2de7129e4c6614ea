/* One simple command: its expansions, in the order that the checker has assumed, and its launch. */
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/text.h"
#include "flow/shell.h"

struct saved {
	uint32_t index;
	struct shell_variable variable;
};

struct saves VECTOR(struct saved);

/* set -x prints to the run's own stderr, and does not expand a command that holds a secret. */
static void trace(struct pool *pool, const struct shell *shell, const struct node *node,
		  const struct strings *fields)
{
	struct strings quoted = { 0 };
	if (!(shell->options & OPTION_XTRACE))
		return;
	VECTOR_EACH(field, fields)
		VECTOR_PUSH(pool, &quoted, text_shell_quote(pool, *field));
	const bool is_as_written =
		!fields->count || node->simple->grant.has_secret || node->simple->targets;
	dprintf(STDERR_FILENO, "+ %s\n",
		is_as_written ? pool_strndup(pool, shell->program->text.data + node->span.at,
					     node->span.end - node->span.at)
			      : text_list(pool, &quoted, " "));
}

/* With `saves`, the assignments stand in front of a command, and are exported until restore(). */
static void assign(struct pool *pool, struct shell *shell, const struct assignment *first,
		   struct saves *saves)
{
	LINKED_EACH(assignment, first) {
		const char *const value = expand_text(pool, shell, assignment->value);
		struct shell_variable *const variable = &shell->variables[assignment->variable];
		if (saves) {
			VECTOR_PUSH(pool, saves, (struct saved){ assignment->variable, *variable });
			variable->value = NULL;
		}
		variables_set(shell, assignment->variable, value, saves);
	}
}

static void restore(struct shell *shell, struct saves *saves)
{
	while (saves->count > 0) {
		const struct saved *const saved = &saves->items[--saves->count];
		free(shell->variables[saved->index].value);
		shell->variables[saved->index] = saved->variable;
	}
}

static int assign_only(struct pool *pool, struct shell *shell, const struct node *node)
{
	bool has_status = false;
	LINKED_EACH(assignment, node->simple->assignments)
		LINKED_EACH(part, assignment->value->parts)
			has_status |= part->kind == PART_OUTPUT;
	trace(pool, shell, node, &(struct strings){ 0 });
	assign(pool, shell, node->simple->assignments, NULL);
	const int status = has_status ? shell->status : 0;
	const struct strings texts = redirect_expand_all(pool, shell, node->redirections);
	const struct streams_opened opened =
		redirect_apply(pool, shell, node->redirections, &texts);
	redirect_undo(shell, &opened);
	return status;
}

/* Returns the path of curl's or wget's output file, or NULL. The command gets /dev/fd/3 instead. */
static const char *expand_words(struct pool *pool, struct shell *shell, const struct simple *simple,
				struct strings *fields)
{
	const struct grant *const grant = &simple->grant;
	const char *output = NULL;
	LINKED_EACH(word, simple->words) {
		if (word != grant->output) {
			expand_fields(pool, shell, word, simple->builtin || grant->expands_globs,
				      fields);
			continue;
		}
		output = redirect_expand(pool, shell, word);
		output += strnlen(output, grant->output_skip);
		VECTOR_PUSH(
			pool, fields,
			pool_printf(pool, "%.*s/dev/fd/3", (int)grant->output_skip, word->start));
	}
	return output;
}

int execute_simple(struct shell *shell, const struct node *node)
{
	AUTO_POOL struct pool pool = { 0 };
	const struct simple *const simple = node->simple;
	struct strings fields = { 0 };
	struct saves saves = { 0 };
	if (!simple->words)
		return assign_only(&pool, shell, node);
	const char *const output = expand_words(&pool, shell, simple, &fields);
	/* The values of export are words of the command, so they expand before redirections do. */
	if (simple->builtin == BUILTIN_EXPORT)
		builtins_run(&pool, shell, simple, &fields);
	const struct strings texts = redirect_expand_all(&pool, shell, node->redirections);
	assign(&pool, shell, simple->assignments, &saves);
	const char *const *const environment =
		simple->builtin ? NULL : variables_export(&pool, shell, &simple->grant);
	restore(shell, &saves);
	trace(&pool, shell, node, &fields);

	struct streams_opened opened = redirect_apply(&pool, shell, node->redirections, &texts);
	int status = 0;
	if (!simple->builtin) {
		const int output_fd =
			output ? redirect_open(&pool, shell, output, simple->grant.output_view,
					       O_WRONLY | O_CREAT | O_TRUNC, &opened)
			       : -1;
		VECTOR_PUSH(&pool, &fields, NULL);
		status = step_run(shell, &simple->grant, fields.items, environment, output_fd);
	} else if (simple->builtin != BUILTIN_EXPORT) {
		status = builtins_run(&pool, shell, simple, &fields);
	}
	redirect_undo(shell, &opened);
	return status;
}
