#include "record/result.h"

#include <sys/wait.h>

#include "base/process.h"
#include "base/text.h"
#include "plan/host.h"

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

void result_set_diagnosis(struct pool *pool, struct result *result, const struct error *err)
{
	struct error explained = *err;
	const bool is_refusal = host_diagnose(&explained) || err->is_refusal;
	result_set_error(pool, result, is_refusal ? OUTCOME_REFUSED : OUTCOME_FAILED, &explained);
}

void result_set_limit(struct result *result, enum limit_kind limit, const char *message)
{
	result->outcome = OUTCOME_LIMIT;
	result->exit_code = EXIT_LIMIT;
	result->signal = 0;
	const bool is_time =
		limit == LIMIT_TIME || limit == LIMIT_TOTAL_TIME || limit == LIMIT_CPU_TIME;
	result->limit = is_time && result->thrashing ? LIMIT_MEMORY : limit;
	result->message = is_time && result->thrashing ? result->thrashing : message;
}

void result_set_ending(struct pool *pool, struct result *result, int wait_status, int cancel)
{
	result->exit_code = process_shell_status(wait_status);
	result->signal = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0;
	result->outcome = cancel	   ? OUTCOME_CANCELLED
			  : result->signal ? OUTCOME_SIGNALED
					   : OUTCOME_EXITED;
	if (cancel)
		result->message = pool_printf(
			pool, "cancelled by SIG%s%s", sigabbrev_np(cancel),
			result->signal != SIGKILL ? "" : ", and killed when the grace ran out");
}

const char *result_describe(struct pool *pool, const struct result *result, bool quiet)
{
	const bool is_own_error =
		result->outcome == OUTCOME_REFUSED || result->outcome == OUTCOME_FAILED;
	const char *lines = "";
	if (result->message && (is_own_error || (!quiet && result->outcome != OUTCOME_CANCELLED)))
		lines = pool_printf(pool, "sbxrun: %s\n%s", text_escape(pool, result->message),
				    result->details ? result->details : "");

	if (quiet)
		return lines;
	if (result->note && result->has_started)
		lines = pool_printf(pool, "%ssbxrun: %s\n", lines, text_escape(pool, result->note));

	/* Many programs try a denied call and do well without it; it matters if they then fail. */
	const bool has_failed = result->exit_code != 0 && (result->outcome == OUTCOME_EXITED ||
							   result->outcome == OUTCOME_SIGNALED);
	size_t shown = 0;
	VECTOR_EACH(denial, &result->denials) {
		const char *const noun =
			text_equal(denial->kind, "syscall") ? "the system call " : "";
		if (text_equal(denial->kind, DENIAL_AUTORUN))
			lines = pool_printf(pool, "%ssbxrun: set aside %s: %s\n", lines,
					    denial->what, denial->hint);
		else if (has_failed && shown++ < MAX_DENIAL_LINES)
			lines = pool_printf(pool, "%ssbxrun: denied %s%s: %s\n", lines, noun,
					    denial->what, denial->hint);
	}
	return lines;
}
