#include "run/session.h"

#include "base/clock.h"
#include "base/process.h"
#include "run/hints.h"

int session_open(struct session *session, struct pool *pool, const struct request *request,
		 uint64_t time_left_ms, struct error *err)
{
	const uint64_t time_ms = request->policy->limits.time_ms.value;
	*session = (struct session){
		.pool = pool,
		.request = request,
		.call = { .style = request->style,
			  .words = request->words,
			  .start_dir = request->policy->start_dir,
			  .stdio = { CALL_NULL, CALL_NULL, CALL_NULL },
			  .time_ms = time_left_ms < time_ms ? time_left_ms : time_ms },
		.time_limit = time_left_ms < time_ms ? LIMIT_TOTAL_TIME : LIMIT_TIME,
		.channel_fd = -1,
		.box_fd = -1,
		.opened_us = clock_now_us(),
	};
	signals_ignore_write_errors();
	if (signals_open(&session->signals, err) < 0)
		return error_in_step(err, "signals");
	streams_init(&session->streams, pool, &session->signals,
		     request->policy->limits.output_bytes.value);
	return 0;
}

enum limit_kind session_find_limit(const struct session *session)
{
	return session->exited.hit_file_size	     ? LIMIT_FILE_SIZE
	       : session->streams.output.is_exceeded ? LIMIT_OUTPUT
	       : session->exited.timed_out	     ? session->time_limit
						     : LIMIT_NONE;
}

void session_name_ending(struct session *session)
{
	const int status = session->has_exited ? session->exited.wait_status : SIGKILL;
	const int interrupt = session->interrupt_signal;
	const int cancel = session->cancel_signal ? session->cancel_signal
			   : process_shell_status(status) == 128 + interrupt ? interrupt
									     : 0;
	result_set_ending(session->pool, &session->result, status, cancel);
	if (!cancel)
		session->result.message =
			hints_explain(session->pool, session->request->policy, &session->call,
				      status, session->exec_errno);
}

void session_pass_on_interrupt(const struct session *session)
{
	if (session->result.outcome == OUTCOME_CANCELLED && session->result.signal == SIGINT &&
	    session->interrupt_origin != INTERRUPT_SENT)
		signals_raise(SIGINT, session->interrupt_origin == INTERRUPT_RAW_KEY);
}
