/* The label of a word, and where it leads if it is a path. */
#include <limits.h>

#include "base/text.h"
#include "flow/checker.h"

struct label checker_current_folder(struct checker *checker, uint32_t at)
{
	const struct variable *const folder = state_get(&checker->state, VARIABLE_PWD);
	return folder->constant
		       ? folder->label
		       : label_join(folder->label,
				    checker_source(checker, at, "",
						   "a current folder that is not constant"));
}

static struct rejection *reject_secret(struct checker *checker, struct span span, const char *name,
				       const char *hint)
{
	const char *const sink =
		pool_printf(checker->pool, "the secret $%s, outside its destination", name);
	return checker_reject(checker, "env", span, sink, hint);
}

void checker_refuse_secret(struct checker *checker, const struct node *node, uint32_t variable)
{
	if (checker->traits[variable].is_secret)
		reject_secret(checker, node->span, checker->program->variables.items[variable],
			      "do not assign or export it; write NAME=$NAME in front of the one "
			      "command that needs it");
}

static void check_secret(struct checker *checker, const struct word *word, const char *name,
			 struct secret_use *secrets)
{
	const struct destination *const destination = secrets ? secrets->destination : NULL;
	if (secrets)
		secrets->is_used = true;
	for (size_t i = 0; destination && i < destination->secrets.count; i++)
		if (text_equal(destination->secrets.items[i], name))
			return;
	struct strings owners = { 0 };
	VECTOR_EACH(other, &checker->destinations.named)
		VECTOR_EACH(secret, &other->secrets)
			if (text_equal(*secret, name))
				VECTOR_PUSH(checker->pool, &owners, other->name);
	const char *const hint =
		pool_printf(checker->pool, "use it only in the words of a command that talks to %s",
			    text_list(checker->pool, &owners, " or "));
	reject_secret(checker, word->span, name, hint)->dest =
		destination ? destination->name : NULL;
}

static struct label check_variable(struct checker *checker, const struct part *part)
{
	struct label label = part->index == VARIABLE_PWD
				     ? checker_current_folder(checker, part->at)
				     : state_get(&checker->state, part->index)->label;
	/* A caller's variable has no place in the text, so its trace starts where it is read. */
	const struct origin *const origin = label.origin;
	if (origin && !origin->parent && !origin->at)
		label.origin =
			checker_source(checker, part->at, origin->prefix, origin->what).origin;
	return part->text ? label_join(label, LABEL_OF_LITERAL) : label;
}

static struct label check_part(struct checker *checker, const struct part *part)
{
	switch (part->kind) {
	case PART_TEXT:
		return LABEL_OF_LITERAL;
	case PART_VARIABLE:
		return check_variable(checker, part);
	case PART_STATUS:
		return checker_trace(checker, checker->status, part->at, "", "$?");
	case PART_OUTPUT:
		checker->status = check_subshell(checker, part->list, NULL);
		return checker->status;
	default:
		return checker_source(checker, part->at, "", "the caller's arguments");
	}
}

/* Rule 1. */
struct label check_word(struct checker *checker, const struct word *word, bool expands_globs,
			struct secret_use *secrets)
{
	struct label label = { 0 };
	LINKED_EACH(part, word->parts) {
		checker->state.steps++;
		if (part->kind == PART_VARIABLE && checker->traits[part->index].is_secret)
			check_secret(checker, word, checker->program->variables.items[part->index],
				     secrets);
		label = label_join(label, check_part(checker, part));
	}
	if (word->has_glob && expands_globs)
		label = label_join(label, checker_source(checker, word->span.at, "",
							 "the names that a glob finds"));
	return label;
}

/* Finds the word's text up to the first thing that is not known. Returns whether that is all. */
static bool find_known_start(struct pool *pool, const struct checker *checker,
			     const struct word *word, const char **start)
{
	struct strings texts = { 0 };
	const struct part *part = word->parts;
	for (; part; part = part->next) {
		const char *const text = part->kind == PART_TEXT ? part->text
					 : part->kind == PART_VARIABLE
						 ? state_get(&checker->state, part->index)->constant
						 : NULL;
		if (!text || (!part->is_quoted && strpbrk(text, " \t\n")))
			break;
		const size_t length = part->kind == PART_TEXT && !part->is_quoted && word->has_glob
					      ? strcspn(text, "*?[")
					      : strlen(text);
		VECTOR_PUSH(pool, &texts, pool_strndup(pool, text, length));
		if (text[length])
			break;
	}
	*start = text_list(pool, &texts, "");
	return !part;
}

struct known_path checker_find_path(struct checker *checker, const struct word *word, size_t skip)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *const folder = state_get(&checker->state, VARIABLE_PWD)->constant;
	const char *start;
	struct known_path known = { .is_whole = find_known_start(&pool, checker, word, &start) };
	const size_t folder_length = folder ? strlen(folder) : 0;
	checker->state.steps += (strlen(start) + folder_length) / CHECKER_BYTES_PER_STEP +
				checker->zones->list.count / CHECKER_BYTES_PER_STEP;
	start += strnlen(start, skip);
	if (!start[0] || (start[0] != '/' && !folder) || strlen(start) + folder_length >= PATH_MAX)
		return (struct known_path){ 0 };
	const char *const slash = strrchr(start, '/');
	if (!known.is_whole)
		start = pool_strndup(&pool, start, slash ? (size_t)(slash - start) + 1 : 0);
	known.path = path_normalize(checker->pool, path_join(&pool, folder, start));
	known.zone = zones_find(checker->zones, known.path);
	return known;
}
