/* From a word to its fields: expansions, splitting and globs. */
#include <glob.h>

#include "base/text.h"
#include "flow/shell.h"

struct buffer VECTOR(char);

struct expansion {
	struct pool *pool;
	struct shell *shell;
	struct strings *fields; /* NULL if it is not split */
	bool expands_globs;
	struct buffer text, pattern; /* of the current field */
	bool has_field, has_glob;
};

static const char *terminate(struct pool *pool, struct buffer *buffer)
{
	VECTOR_PUSH(pool, buffer, '\0');
	const char *const text = buffer->items;
	*buffer = (struct buffer){ 0 };
	return text;
}

/* Returns whether anything matches. Like bash, it never gives "." or ".." for a wildcard. */
static bool add_matches(const struct expansion *expansion, const char *pattern)
{
	const size_t before = expansion->fields->count;
	const bool names_dots = text_has_word(". ..", path_name(pattern));
	glob_t found = { 0 };
	if (glob(pattern, 0, NULL, &found) == 0)
		for (size_t i = 0; i < found.gl_pathc; i++)
			if (names_dots || !text_has_word(". ..", path_name(found.gl_pathv[i])))
				VECTOR_PUSH(expansion->pool, expansion->fields,
					    pool_strdup(expansion->pool, found.gl_pathv[i]));
	globfree(&found);
	return expansion->fields->count > before;
}

static void end_field(struct expansion *expansion)
{
	if (!expansion->has_field)
		return;
	const char *const text = terminate(expansion->pool, &expansion->text);
	if (!expansion->has_glob ||
	    !add_matches(expansion, terminate(expansion->pool, &expansion->pattern)))
		VECTOR_PUSH(expansion->pool, expansion->fields, text);
	expansion->pattern.count = 0;
	expansion->has_field = expansion->has_glob = false;
}

/* `may_match` is set for the program's own unquoted text, the only place where a glob counts. */
static void add_byte(struct expansion *expansion, char byte, bool may_match)
{
	expansion->has_field = true;
	VECTOR_PUSH(expansion->pool, &expansion->text, byte);
	if (!expansion->expands_globs)
		return;
	expansion->has_glob |= may_match && strchr("*?[", byte);
	if (byte == '\\' || (!may_match && strchr("*?[]!^-", byte)))
		VECTOR_PUSH(expansion->pool, &expansion->pattern, '\\');
	VECTOR_PUSH(expansion->pool, &expansion->pattern, byte);
}

static void add_text(struct expansion *expansion, const struct part *part, const char *text)
{
	const bool splits = expansion->fields && !part->is_quoted && part->kind != PART_TEXT;
	expansion->has_field |= part->is_quoted;
	for (; *text; text++) {
		if (splits && strchr(" \t\n", *text))
			end_field(expansion);
		else
			add_byte(expansion, *text, part->kind == PART_TEXT && !part->is_quoted);
	}
}

static const char *find_value(const struct expansion *expansion, const struct part *part)
{
	const struct shell *const shell = expansion->shell;
	const bool is_argument = part->kind == PART_ARGUMENT;
	const char *const value = !is_argument ? shell->variables[part->index].value
				  : part->index <= shell->arguments.count
					  ? shell->arguments.items[part->index - 1]
					  : NULL;
	if (part->text && !(value && *value))
		return part->text;
	if (!value && (shell->options & OPTION_NOUNSET))
		shell_stop(shell, "%s: unbound variable",
			   is_argument ? pool_printf(expansion->pool, "$%u", part->index)
				       : shell->program->variables.items[part->index]);
	return value ? value : "";
}

static void add_arguments(struct expansion *expansion, const struct part *part)
{
	const struct strings *const arguments = &expansion->shell->arguments;
	VECTOR_EACH(argument, arguments) {
		if (argument != arguments->items && expansion->fields)
			end_field(expansion);
		else if (argument != arguments->items)
			add_byte(expansion, ' ', false);
		add_text(expansion, part, *argument);
	}
}

static void add_parts(struct expansion *expansion, const struct word *word)
{
	struct pool *const pool = expansion->pool;
	struct shell *const shell = expansion->shell;
	LINKED_EACH(part, word->parts) {
		if (part->kind == PART_ALL)
			add_arguments(expansion, part);
		else if (part->kind == PART_OUTPUT)
			add_text(expansion, part, execute_for_output(pool, shell, part->list));
		else if (part->kind == PART_COUNT || part->kind == PART_STATUS)
			add_text(expansion, part,
				 pool_printf(pool, "%d",
					     part->kind == PART_COUNT ? (int)shell->arguments.count
								      : shell->status));
		else
			add_text(expansion, part,
				 part->kind == PART_TEXT ? part->text
							 : find_value(expansion, part));
	}
}

void expand_fields(struct pool *pool, struct shell *shell, const struct word *word,
		   bool expands_globs, struct strings *fields)
{
	struct expansion expansion = { .pool = pool,
				       .shell = shell,
				       .fields = fields,
				       .expands_globs = expands_globs && word->has_glob };
	add_parts(&expansion, word);
	end_field(&expansion);
}

const char *expand_text(struct pool *pool, struct shell *shell, const struct word *word)
{
	struct expansion expansion = { .pool = pool, .shell = shell };
	add_parts(&expansion, word);
	return terminate(pool, &expansion.text);
}
