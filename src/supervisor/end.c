/* session_end(): stopping the jail, and deciding what to call its ending. */
#include <string.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/process.h"
#include "jail/host.h"
#include "supervisor/hints.h"
#include "supervisor/session.h"
#include "supervisor/watch.h"

static uint64_t most(uint64_t a, uint64_t b)
{
	return a > b ? a : b;
}

/* A limit can be passed after the last check, or be what killed init. */
static int find_limit(struct session *session, struct error *err)
{
	struct usage *const usage = &session->limits.usage;
	const struct exited_message *const exited = &session->exited;
	enum limit_kind hit = LIMIT_NONE;
	usage->cpu_us = most(usage->cpu_us, exited->cpu_us);
	if (session->has_exited)
		usage->tasks = exited->leftovers;
	if (limits_check_ended(&session->limits, &hit, err) < 0)
		return -1;
	if (hit == LIMIT_NONE)
		hit = exited->hit_file_size		    ? LIMIT_FILE_SIZE
		      : session->streams.output.is_exceeded ? LIMIT_OUTPUT
		      : exited->timed_out		    ? LIMIT_TIME
							    : LIMIT_NONE;
	if (session->hit == LIMIT_NONE)
		session->hit = hit;
	return 0;
}

static void record_usage(struct session *session)
{
	struct result *const result = &session->result;
	const struct usage *const usage = &session->limits.usage;
	result->cpu_us = usage->cpu_us;
	result->memory_peak_bytes = usage->memory_peak_bytes;
	if (session->limits.mechanisms.memory != MECHANISM_CGROUP || !usage->memory_peak_bytes)
		result->memory_peak_bytes =
			most(usage->memory_peak_bytes, session->exited.max_rss_bytes);
	result->output_bytes = output_total(&session->streams.output);
	result->leftovers = session->exited.leftovers;
}

static void name_command_ending(struct session *session)
{
	struct result *const result = &session->result;
	const int status = session->has_exited ? session->exited.wait_status : SIGKILL;
	result->exit_code = process_shell_status(status);
	result->signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
	result->outcome = result->signal ? OUTCOME_SIGNALED : OUTCOME_EXITED;

	const int interrupt = session->interrupt_signal;
	const int cancel = session->cancel_signal ? session->cancel_signal
			   : interrupt && result->exit_code == 128 + interrupt ? interrupt
									       : 0;
	if (!cancel) {
		result->message = hints_explain(session->pool, &session->plan, &session->call,
						status, session->exec_errno);
		return;
	}
	result->outcome = OUTCOME_CANCELLED;
	result->message =
		pool_printf(session->pool, "cancelled by SIG%s%s", sigabbrev_np(cancel),
			    result->signal != SIGKILL ? "" : ", and killed when the grace ran out");
}

static void name_error(struct session *session, const struct error *err)
{
	struct error explained = *err;
	const bool is_refusal = session->result.outcome == OUTCOME_REFUSED || err->is_refusal;
	const bool is_hosts_doing = host_diagnose(&explained);
	result_set_error(session->pool, &session->result,
			 is_refusal || is_hosts_doing ? OUTCOME_REFUSED : OUTCOME_FAILED,
			 &explained);
}

static int explain_lost_init(const struct session *session, int init_status, struct error *err)
{
	const char *const when = session->result.has_started ? "" : " before the command started";
	if (init_status >= 0 && WIFSIGNALED(init_status) && WTERMSIG(init_status) != SIGKILL)
		return error_set(err, 0, "init: it died of signal %d%s", WTERMSIG(init_status),
				 when);
	return error_set(err, 0, "init: it was killed or lost its channel%s", when);
}

/* What went wrong outside the command, if anything. */
static int find_error(struct session *session, int init_status, struct error *err)
{
	if (session->has_exited && watch_check(&session->plan.view, false, err) < 0)
		return -1;
	if (session->hit != LIMIT_NONE)
		return 0;
	if (session->has_lost_init)
		return explain_lost_init(session, init_status, err);
	return output_check(&session->streams.output, err);
}

/* Returns init's wait status if it had to be killed, else -1. */
static int stop(struct session *session)
{
	/* The cgroup can only be removed once init has left it. */
	if (session->has_exited && session->limits.cgroup.dir_fd < 0)
		return -1;
	if (!session->has_exited)
		cgroup_kill(&session->limits.cgroup);
	return jail_destroy(&session->jail);
}

void session_end(struct session *session, const struct error *err)
{
	struct result *const result = &session->result;
	const bool has_run = session->started_us;
	if (has_run)
		result->wall_us = clock_now_us() - session->started_us;
	const int init_status = stop(session);
	streams_close(&session->streams);

	/* Set-up can fail because it has hit a limit, and then the limit is the news. */
	struct error late;
	if (has_run && find_limit(session, &late) < 0 && !err)
		err = &late;
	if (!result->has_started && session->hit != LIMIT_NONE)
		err = NULL;
	if (has_run && !err && find_error(session, init_status, &late) < 0)
		err = &late;
	record_usage(session);

	if (err) {
		name_error(session, err);
	} else if (session->hit != LIMIT_NONE) {
		result->outcome = OUTCOME_LIMIT;
		result->exit_code = EXIT_LIMIT;
		result->limit = session->hit;
		result->message = limits_describe(session->pool, &session->limits, session->hit);
	} else {
		name_command_ending(session);
	}
	channel_close_fds(&session->watch);
	limits_release(&session->limits);
}
