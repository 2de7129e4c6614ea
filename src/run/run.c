#include "run/run.h"

#include <signal.h>
#include <string.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/process.h"
#include "limits/limits.h"
#include "run/hints.h"
#include "sandbox/command.h"

enum {
	/* The monitor ends the grace itself, and keeps the command's status. This is in case not.
	 */
	GRACE_PATIENCE_MS = 1000,
	CALL_OFF_PATIENCE_MS = 2000,
};

enum {
	POLL_CHANNEL,
	POLL_JAIL,
	POLL_STDIO = POLL_JAIL + RUN_PART_POLL_COUNT,
};

struct run *run_new(struct pool *pool, const struct request *request, struct run_jail jail,
		    struct run_stdio stdio)
{
	struct run *const run = pool_alloc(pool, sizeof(*run));
	const uint64_t time_ms = request->policy->limits.time_ms.value;
	const bool is_short = jail.time_left_ms < time_ms;
	*run = (struct run){ .pool = pool,
			     .request = request,
			     .jail = jail,
			     .stdio = stdio,
			     .call = { .style = request->style,
				       .words = request->words,
				       .stdio = { CALL_NULL, CALL_NULL, CALL_NULL },
				       .time_ms = is_short ? jail.time_left_ms : time_ms,
				       .grace_ms = request->policy->limits.grace_ms.value },
			     .channel_fd = -1,
			     .state = jail.hear ? RUN_BUILDING : RUN_STARTING,
			     .opened_us = clock_now_us(),
			     .grace_deadline_us = CLOCK_NEVER,
			     .time_limit = is_short ? LIMIT_TOTAL_TIME : LIMIT_TIME };
	return run;
}

int run_open_stdio(struct run *run, struct error *err)
{
	const struct request *const request = run->request;
	if (run->stdio.open(run, err) < 0) {
		error_in_step(err, "stdio");
		return error_refuse(err);
	}
	if (request->audit && audit_call(request->audit, request->words, err) < 0)
		return error_refuse(err);
	return 0;
}

void run_tell(struct run *run, enum message_kind kind, int signal)
{
	const struct message order = { .kind = kind, .signal = signal };
	if (run->awaits_go && run->state == RUN_BUILDING)
		VECTOR_PUSH(run->pool, &run->held_orders, order);
	else
		channel_send(run->channel_fd, &order, NULL, ERROR_IGNORED);
}

static void begin_grace(struct run *run)
{
	const uint64_t end_us =
		clock_after_ms(clock_now_us(), run->call.grace_ms + GRACE_PATIENCE_MS);
	run->grace_deadline_us = clock_earlier(run->grace_deadline_us, end_us);
}

void run_signal(struct run *run, int number)
{
	if ((number == SIGTERM || number == SIGHUP) && !run->cancel_signal) {
		run->cancel_signal = number;
		begin_grace(run);
	}
	run_tell(run, MESSAGE_SIGNAL, number);
}

static void on_started(struct run *run, const struct started_message *started)
{
	struct result *const result = &run->result;
	run->state = RUN_RUNNING;
	run->started_us = clock_now_us();
	run->deadline_us = clock_after_ms(run->started_us, run->call.time_ms);
	/* On a busy machine the message comes late. But a box may be in another time namespace. */
	if (started->began_us >= run->opened_us && started->began_us < run->started_us)
		run->started_us = started->began_us;
	run->exec_errno = started->exec_errno;
	result->has_started = true;
	result->enforcement.denials_reported = started->denials_reported;
	if (!started->denials_reported)
		VECTOR_PUSH(run->pool, &result->weaker, COMMAND_UNREPORTED);
}

/* The sender is inside the jail, so a message that does not fit the state is an error. */
static int on_message(struct run *run, const struct message *message, struct packet_fds *fds,
		      struct error *err)
{
	static const enum run_state expected_in[] = {
		[MESSAGE_READY] = RUN_BUILDING,	  [MESSAGE_TERMINAL] = RUN_STARTING,
		[MESSAGE_STARTED] = RUN_STARTING, [MESSAGE_DENIAL] = RUN_RUNNING,
		[MESSAGE_STOPPED] = RUN_RUNNING,  [MESSAGE_EXITED] = RUN_RUNNING,
	};
	const uint32_t kind = message->kind;
	if (kind == MESSAGE_FAILED) {
		*err = message->error;
		return -1;
	}
	if (kind < MESSAGE_READY || run->state != expected_in[kind] ||
	    (kind == MESSAGE_READY && fds->count < READY_EXTRA))
		return error_set(err, 0, "unexpected message %u from init", kind);
	const int is_heard = run->jail.hear ? run->jail.hear(run, message, fds, err) : 0;
	if (is_heard < 0)
		return -1;

	if (kind == MESSAGE_READY) {
		run->state = RUN_STARTING;
		VECTOR_EACH(order, &run->held_orders)
			run_tell(run, order->kind, order->signal);
	} else if (kind == MESSAGE_TERMINAL) {
		if (fds->count != 1 || !run->stdio.take_terminal ||
		    !run->stdio.take_terminal(run, fds->fds[0]))
			return error_set(err, 0, "unexpected message %u from init", kind);
		fds->count = 0;
	} else if (kind == MESSAGE_STARTED) {
		on_started(run, &message->started);
	} else if (kind == MESSAGE_DENIAL && !is_heard) {
		denials_record(run->pool, &run->result.denials, run->request->policy,
			       &message->denial);
		if (run->jail.note_denial)
			run->jail.note_denial(run, &message->denial);
	} else if (kind == MESSAGE_STOPPED) {
		run->is_command_stopped = true;
	} else if (kind == MESSAGE_EXITED) {
		run->exited = message->exited;
		run->state = RUN_EXITED;
	}
	return 0;
}

static int read_channel(struct run *run, struct error *err)
{
	struct message message;
	struct packet_fds fds = { .count = 0 };
	const int received = channel_receive(run->channel_fd, &message, &fds, err);
	if (received == 0)
		run->state = RUN_LOST;
	const int result = received <= 0 ? received : on_message(run, &message, &fds, err);
	packet_close_fds(&fds);
	return result;
}

/* Takes the monitor's last messages, as far as they come by the deadline. */
static void drain_channel(struct run *run, uint64_t deadline_us)
{
	struct pollfd channel = { run->channel_fd, POLLIN, 0 };
	while (run->state >= RUN_STARTING && run_is_live(run) &&
	       TEMP_FAILURE_RETRY(poll(&channel, 1, clock_poll_timeout_ms(deadline_us))) > 0 &&
	       read_channel(run, ERROR_IGNORED) == 0)
		;
}

void run_call_off(struct run *run)
{
	if (run_is_live(run) && shutdown(run->channel_fd, SHUT_WR) == 0)
		drain_channel(run, clock_after_ms(clock_now_us(), CALL_OFF_PATIENCE_MS));
}

void run_hear_rest(struct run *run)
{
	drain_channel(run, 0);
}

/* The limit that binds this call alone and that it has hit, if any. */
static enum limit_kind find_own_limit(const struct run *run)
{
	/* Any other limit was met during the grace that this one began. */
	if (run->is_timed_out || run->exited.timed_out)
		return run->time_limit;
	return run->exited.hit_file_size ? LIMIT_FILE_SIZE
	       : run->is_output_exceeded ? LIMIT_OUTPUT
					 : LIMIT_NONE;
}

static void name_command_ending(struct run *run)
{
	struct result *const result = &run->result;
	const int status = run->state == RUN_EXITED ? run->exited.wait_status : SIGKILL;
	const bool was_interrupted = process_shell_status(status) == 128 + run->interrupt_signal;
	const int cancel = run->cancel_signal ? run->cancel_signal
			   : was_interrupted  ? run->interrupt_signal
					      : 0;
	result_set_ending(run->pool, result, status, cancel);
	/* An agent may exit with 0 though it was stopped halfway, so its status does not decide. */
	if (!cancel && run->is_out_of_budget && (result->exit_code != 0 || !run->shares_gate))
		result_set_limit(
			result, LIMIT_BUDGET,
			limits_describe_own(run->pool, run->request->policy, LIMIT_BUDGET));
	else if (cancel == SIGKILL)
		result->message = "the caller cancelled it";
	else if (!cancel && run->search_path)
		result->message = hints_explain(run->pool, run->request->policy, &run->call, status,
						run->exec_errno);
	else if (!cancel && run->exec_errno)
		result->message = pool_printf(run->pool, "cannot run %s: %s", run->call.words[0],
					      strerror(run->exec_errno));
	if (!cancel && !result->message && status && run->copied_dir)
		result->message = hints_copied_task(run->pool, &run->call, run->copied_dir);
}

/* An error comes first, then a limit, then what was lost, and only then the command's status. */
static void name_ending(struct run *run, bool was_lost)
{
	if (run->hit == LIMIT_NONE)
		run->hit = find_own_limit(run);
	if (!run->error.text[0] && run->hit == LIMIT_NONE)
		run->error = was_lost ? run->loss : run->output_error;

	if (run->error.text[0])
		result_set_diagnosis(run->pool, &run->result, &run->error);
	else if (run->hit != LIMIT_NONE)
		result_set_limit(
			&run->result, run->hit,
			run->hit_message
				? run->hit_message
				: limits_describe_own(run->pool, run->request->policy, run->hit));
	else
		name_command_ending(run);
}

/* Returns false, for run_begin() and run_step() to pass on. `err` is NULL if there was none. */
static bool end(struct run *run, const struct error *err)
{
	struct result *const result = &run->result;
	/* Stopping the call ends the channel too, but that is no loss. */
	const bool was_lost = run->state == RUN_LOST;
	if (err)
		run->error = *err;
	const uint64_t ended_us = clock_now_us();
	error_format(&run->loss, 0,
		     "the call's monitor was killed, so the command's status is lost");
	run->jail.stop(run);
	if (run->started_us && run->started_us < ended_us)
		result->wall_us = ended_us - run->started_us;
	if (run->stdio.close)
		run->stdio.close(run);
	result->cpu_us = run->exited.cpu_us;
	result->memory_peak_bytes = run->exited.max_rss_bytes;
	result->leftovers = run->exited.leftovers;
	if (run->jail.account)
		run->jail.account(run);
	if (!run->is_named)
		name_ending(run, was_lost);
	return false;
}

bool run_begin(struct run *run)
{
	struct error err = { 0 };
	const int result = run->jail.start(run, &err);
	if (run->stdio.hand_over)
		run->stdio.hand_over(run);
	if (result < 0)
		return end(run, &err);
	run->started_us = clock_now_us();
	run->deadline_us = clock_after_ms(run->started_us, request_setup_ms(run->call.time_ms));
	/* This takes a while, and now there is only waiting to do. */
	run->result.note =
		hints_other_program(run->pool, run->request->policy, &run->call, run->search_path);
	return true;
}

uint64_t run_poll(struct run *run, struct pollfd *fds)
{
	uint64_t wake_us = clock_earlier(run->deadline_us, run->grace_deadline_us);
	for (size_t i = 0; i < RUN_POLL_COUNT; i++)
		fds[i] = (struct pollfd){ .fd = -1 };
	fds[POLL_CHANNEL] = (struct pollfd){ run->channel_fd, POLLIN, 0 };
	if (run->jail.poll)
		wake_us = clock_earlier(wake_us, run->jail.poll(run, fds + POLL_JAIL));
	if (run->stdio.poll)
		wake_us = clock_earlier(wake_us, run->stdio.poll(run, fds + POLL_STDIO));
	return wake_us;
}

bool run_step(struct run *run, const struct pollfd *fds)
{
	struct error err = { 0 };
	if (fds[POLL_CHANNEL].revents && read_channel(run, &err) < 0)
		return end(run, &err);
	if (run->stdio.pump)
		run->stdio.pump(run, fds + POLL_STDIO);

	const uint64_t now_us = clock_now_us();
	/* The message that the command ended in time may still be waiting in the channel. */
	const bool is_late = run_is_live(run) && now_us >= run->deadline_us &&
			     poll(&(struct pollfd){ run->channel_fd, POLLIN, 0 }, 1, 0) <= 0;
	/* Output can arrive before MESSAGE_STARTED, which the report needs. */
	const bool is_flooding = run->is_output_exceeded && run->state == RUN_RUNNING;
	const bool is_last = is_late || is_flooding || now_us >= run->grace_deadline_us;
	if (run->jail.check && run->jail.check(run, fds + POLL_JAIL, is_last, &err) < 0)
		return end(run, &err);
	/* The monitor has the same deadline, at which it gives a command that runs its grace. */
	if (is_late) {
		run->is_timed_out = true;
		run->deadline_us = CLOCK_NEVER;
		begin_grace(run);
	}
	if (!run_is_live(run) || (is_late && run->state != RUN_RUNNING) || is_flooding ||
	    now_us >= run->grace_deadline_us || run->hit != LIMIT_NONE || run->is_interrupted)
		return end(run, NULL);
	return true;
}

void run_to_end(struct run *run)
{
	for (bool goes_on = run_begin(run); goes_on;) {
		struct pollfd fds[RUN_POLL_COUNT];
		struct error err = { 0 };
		const int timeout_ms = clock_poll_timeout_ms(run_poll(run, fds));
		if (poll(fds, RUN_POLL_COUNT, timeout_ms) < 0 && errno != EINTR)
			error_format(&err, errno, "cannot wait for the jail");
		goes_on = err.text[0] ? end(run, &err) : run_step(run, fds);
	}
}

void run_kill(struct run *run)
{
	run->cancel_signal = SIGKILL;
	end(run, NULL);
}
