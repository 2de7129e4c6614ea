#include "supervisor/supervisor.h"

#include <stdio.h>

#include "supervisor/session.h"

/* If the report cannot be written, stderr has to say both that and how the run ended. */
static const char *write_report(struct pool *pool, struct report *report, struct result *result,
				struct output *output, bool quiet)
{
	struct error err;
	const char *const lines = result_describe(pool, result, quiet);
	if (report_write(pool, report, result, output, &err) == 0)
		return lines;
	if (result->has_started)
		error_add_fix(&err, "the run itself ended with status %d", result->exit_code);
	result_set_error(pool, result, OUTCOME_FAILED, &err);
	return pool_printf(pool, "%s%s", lines, result_describe(pool, result, quiet));
}

int supervisor_refuse(struct pool *pool, struct report *report, const struct error *err)
{
	struct result result = { 0 };
	signals_ignore_write_errors();
	result_set_error(pool, &result, OUTCOME_REFUSED, err);
	fputs(write_report(pool, report, &result, NULL, false), stderr);
	return result.exit_code;
}

/* The report comes first, since a reader may never take the rest. Returns the exit status. */
static int deliver(struct session *session)
{
	const struct request *const request = session->request;
	struct result *const result = &session->result;
	struct output *const output = &session->streams.output;
	const bool is_out_of_time =
		result->outcome == OUTCOME_CANCELLED || result->limit == LIMIT_TIME;
	const uint64_t patience_ms =
		is_out_of_time ? request->policy->limits.grace_ms.value : UNLIMITED;

	output_say(output,
		   write_report(session->pool, request->report, result, output, request->quiet));
	const int number = output_drain(output, patience_ms);
	if (number)
		return 128 + number;

	struct error err;
	if (result->exit_code == 0 && output_check(output, &err) < 0) {
		fprintf(stderr, "sbxrun: %s\n", err.text);
		return EXIT_REFUSED;
	}
	return result->exit_code;
}

/* A shell abandons its script after Ctrl-C only if it and its child both got SIGINT. */
static void pass_on_interrupt(const struct session *session)
{
	if (session->result.outcome == OUTCOME_CANCELLED && session->result.signal == SIGINT &&
	    session->interrupt_origin != INTERRUPT_SENT)
		signals_raise(SIGINT, session->interrupt_origin == INTERRUPT_RAW_KEY);
}

int supervisor_run(struct pool *pool, const struct request *request)
{
	struct session *const session = pool_alloc(pool, sizeof(*session));
	struct error err;
	session->pool = pool;
	session->request = request;
	session->jail = JAIL_NONE;
	session->limits.cgroup = CGROUP_NONE;
	session->call.stdio[STDOUT_FILENO] = session->call.stdio[STDERR_FILENO] = CALL_NULL;
	signals_ignore_write_errors();
	if (signals_open(&session->signals, &err) < 0) {
		error_in_step(&err, "signals");
		return supervisor_refuse(pool, request->report, &err);
	}
	streams_init(&session->streams, pool, &session->signals,
		     request->policy->limits.output_bytes.value);

	const bool is_sound = session_start(session, &err) == 0 && session_loop(session, &err) == 0;
	struct stopwatch watch = trace_start(request->trace, "supervisor");
	session_end(session, is_sound ? NULL : &err);
	const int status = deliver(session);
	jail_close(&session->jail);
	trace_lap(&watch, "end");
	pass_on_interrupt(session);
	return status;
}
