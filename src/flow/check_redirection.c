/* Redirections: the label of what is read, and the sinks of what is written. */
#include "base/text.h"
#include "flow/checker.h"

static bool is_protected(const struct known_path *known)
{
	return known->zone && known->zone->kind == ZONE_PROTECTED;
}

static bool is_stream(const struct known_path *known)
{
	return known->is_whole && text_has_word("/dev/null /dev/stdout /dev/stderr", known->path);
}

/* Rule 5. */
static void check_input(struct checker *checker, struct redirection *redirection,
			struct redirected *redirected)
{
	const struct word *const word = redirection->word;
	const struct known_path known = checker_find_path(checker, word, 0);
	const struct label path =
		check_word(checker, word, &(struct word_context){ .expands_globs = true });
	const bool is_trusted =
		known.is_whole && (known.zone ? known.zone->kind != ZONE_SCRATCH
					      : text_equal(known.path, "/dev/null") ||
							(!path_within(known.path, "/dev") &&
							 !path_within(known.path, "/proc")));
	redirection->view = is_trusted ? SUBJAIL_CLEAN : SUBJAIL_FILES;
	redirected->input = label_join(
		path, is_trusted ? LABEL_OF_LITERAL
				 : checker_source(checker, word->span.at, "", "a file in scratch"));
}

enum subjail_view check_output(struct checker *checker, const struct word *word, size_t skip,
			       struct redirected *redirected)
{
	const struct known_path known = checker_find_path(checker, word, skip);
	const struct label path =
		check_word(checker, word, &(struct word_context){ .expands_globs = true });
	/* Its value can be /dev/stdout, and so decide what is printed. */
	redirected->paths = label_join(redirected->paths, label_taint_of(path));
	if (known.is_whole && !is_stream(&known) && !(known.zone && known.zone->is_writable))
		checker_reject(checker,
			       (struct rejection){
				       .code = "path",
				       .span = word->span,
				       .sink = pool_printf(
					       checker->pool,
					       "a write to %.300s, which is in no writable mount",
					       known.path),
				       .hint = "write into the task dir or /tmp, or grant the "
					       "place with --rw" });
	if (!is_protected(&known))
		return SUBJAIL_FILES;
	if (!redirected->protected || !label_is_tainted(redirected->protected_path)) {
		redirected->protected = word;
		redirected->protected_path = path;
	}
	return SUBJAIL_WRITE;
}

void check_redirections(struct checker *checker, struct redirection *first,
			struct redirected *redirected)
{
	CHAIN_EACH(redirection, first) {
		if (redirection->kind == REDIRECT_READ)
			check_input(checker, redirection, redirected);
		else if (redirection->fd == 0)
			redirected->input = label_join(LABEL_OF_LITERAL,
						       check_word(checker, redirection->word,
								  &(struct word_context){ 0 }));
		else if (redirection->kind != REDIRECT_COPY)
			redirection->view = check_output(checker, redirection->word, 0, redirected);
		if (redirection->fd == 0) {
			redirected->has_input = true;
			redirected->is_input_a_file = redirection->kind == REDIRECT_READ;
		}
	}
}

void check_written(struct checker *checker, const struct node *node,
		   const struct redirected *redirected, struct label data)
{
	if (!redirected->protected)
		return;
	const struct {
		const char *input, *value, *hint;
		struct label label;
	} parts[] = {
		{ "path", "the path", "write the path out, or write to the task dir or /tmp",
		  redirected->protected_path },
		{ "data", "the data",
		  "write it to the task dir or /tmp; only trusted data may go there", data },
		{ "control", "control",
		  "let tainted data only stop the program, with set -e or one && chain",
		  checker_control(checker) },
	};
	checker->sinks++;
	checker->ordered_sinks++;
	for (size_t i = 0; i < sizeof(parts) / sizeof(parts[0]); i++)
		if (label_is_tainted(parts[i].label))
			checker_reject(
				checker,
				(struct rejection){
					.code = "write",
					.span = node->span,
					.sink = pool_printf(
						checker->pool, "a write to the protected path %s",
						rejection_quote(checker->pool,
								checker->program->text,
								redirected->protected->span)),
					.input = parts[i].input,
					.value = parts[i].value,
					.label = parts[i].label,
					.hint = parts[i].hint });
}
