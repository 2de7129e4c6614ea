#include "supervisor/result.h"

#include "base/text.h"

enum {
	MAX_DENIAL_LINES = 3
};

void result_set_error(struct pool *pool, struct result *result, enum outcome outcome,
		      const struct error *err)
{
	result->outcome = outcome;
	result->exit_code = EXIT_REFUSED;
	result->signal = 0;
	result->limit = LIMIT_NONE;
	result->message = pool_strdup(pool, err->text);
}

const char *result_describe(struct pool *pool, const struct result *result, bool quiet)
{
	const bool is_own_error =
		result->outcome == OUTCOME_REFUSED || result->outcome == OUTCOME_FAILED;
	const char *lines = "";
	if (result->message && (is_own_error || (!quiet && result->outcome != OUTCOME_CANCELLED)))
		lines = pool_printf(pool, "sbxrun: %s\n", text_escape(pool, result->message));

	/* Many programs try a denied call and do well without it; it matters if they then fail. */
	const bool has_failed = result->exit_code != 0 && (result->outcome == OUTCOME_EXITED ||
							   result->outcome == OUTCOME_SIGNALED);
	for (size_t i = 0;
	     has_failed && !quiet && i < result->denials.count && i < MAX_DENIAL_LINES; i++)
		lines = pool_printf(pool, "%ssbxrun: denied the system call %s: %s\n", lines,
				    result->denials.items[i].what, result->denials.items[i].hint);
	return lines;
}
