/* Redirections: the label of what is read, and the sinks of what is written. */
#include "base/cleanup.h"
#include "base/text.h"
#include "flow/checker.h"

static bool is_writable(const struct known_path *known)
{
	return text_has_word("/dev/null /dev/stdout /dev/stderr", known->path) ||
	       (known->zone && known->zone->is_writable);
}

/* A path in no zone is the system's, but /dev and /proc lead to streams and to other processes. */
static bool is_trusted_file(const struct known_path *known)
{
	if (known->zone)
		return known->zone->kind != ZONE_SCRATCH;
	return text_equal(known->path, "/dev/null") ||
	       (!path_within(known->path, "/dev") && !path_within(known->path, "/proc"));
}

/* Rule 5. */
static void check_input(struct checker *checker, struct redirection *redirection,
			struct redirected *redirected)
{
	const struct word *const word = redirection->word;
	const struct known_path known = checker_find_path(checker, word, 0);
	const struct label path = check_word(checker, word, true, NULL);
	const bool is_trusted = known.is_whole && is_trusted_file(&known);
	redirection->view = is_trusted ? SUBJAIL_CLEAN : SUBJAIL_FILES;
	redirected->input = label_join(
		path, is_trusted ? LABEL_OF_LITERAL
				 : checker_source(checker, word->span.at, "", "a file in scratch"));
}

enum subjail_view check_output(struct checker *checker, const struct word *word, size_t skip,
			       struct redirected *redirected)
{
	const struct known_path known = checker_find_path(checker, word, skip);
	const struct label path = check_word(checker, word, true, NULL);
	/* The path may turn out to be /dev/stdout, so it can decide what is printed. */
	redirected->paths = label_join(redirected->paths, label_taint_of(path));
	if (known.is_whole && !is_writable(&known))
		checker_reject(checker, "path", word->span,
			       pool_printf(checker->pool,
					   "a write to %.300s, which is in no writable mount",
					   known.path),
			       "write into the task dir or /tmp, or grant the place with --rw");
	if (!known.zone || known.zone->kind != ZONE_PROTECTED)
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
	LINKED_EACH(redirection, first) {
		if (redirection->kind == REDIRECT_READ)
			check_input(checker, redirection, redirected);
		else if (redirection->fd == 0)
			redirected->input =
				label_join(LABEL_OF_LITERAL,
					   check_word(checker, redirection->word, false, NULL));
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
		struct tainted_input input;
		const char *hint;
	} parts[] = {
		{ { "path", "the path", redirected->protected_path },
		  "write the path out, or write to the task dir or /tmp" },
		{ { "data", "the data", data },
		  "write it to the task dir or /tmp; only trusted data may go there" },
		{ { "control", "control", checker_control(checker) }, CHECKER_ONLY_STOP },
	};
	checker->sinks++;
	checker->strict_sinks++;
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		if (!label_is_tainted(parts[i].input.label))
			continue;
		const char *const path = rejection_quote(checker->pool, checker->program->text,
							 redirected->protected->span);
		const char *const sink =
			pool_printf(checker->pool, "a write to the protected path %s", path);
		checker_reject(checker, "write", node->span, sink, parts[i].hint)->input =
			parts[i].input;
	}
}
