/* session_loop(): the one place where the supervisor waits while a jail runs. */
#include "base/cleanup.h"
#include "base/clock.h"
#include "run/hints.h"
#include "run/session.h"
#include "sandbox/command.h"

enum {
	/* How long after Ctrl-Z a stop of the command is taken to be its effect. */
	KEY_EFFECT_MS = 2000,
	FOREGROUND_CHECK_MS = 100,
	/* Init ends the grace itself, and keeps the command's status. This is for an init that does
	 * not. */
	INIT_PATIENCE_MS = 1000,
};

enum {
	POLL_CHANNEL,
	POLL_SIGNALS,
	POLL_BOX,
	POLL_HOLD,
	POLL_STREAMS = POLL_HOLD + HOLD_POLL_COUNT,
	POLL_COUNT = POLL_STREAMS + STREAMS_POLL_COUNT,
};

/* A failure means that init is gone or stuck; the channel or a deadline deals with that. */
static void tell_init(const struct session *session, enum message_kind kind, int number)
{
	struct error ignored;
	channel_send(session->channel_fd, &(struct message){ .kind = kind, .signal = number }, NULL,
		     &ignored);
}

static void resume(struct session *session)
{
	session->is_command_stopped = false;
	tell_init(session, MESSAGE_RESUME, 0);
}

/* Stops the whole jail, since nothing checks its limits meanwhile, and then this process. */
static void suspend(struct session *session, bool whole_group)
{
	tell_init(session, MESSAGE_SUSPEND, 0);
	terminal_restore(&session->streams.terminal);
	signals_raise(SIGTSTP, whole_group);
	terminal_refresh(&session->streams.terminal);
	resume(session);
}

/* Only the keyboard may suspend the caller's job: a command that stops itself just stays stopped.
 */
static void follow_keys(struct session *session, uint64_t interrupt_before_us)
{
	struct terminal *const terminal = &session->streams.terminal;
	if (terminal->interrupt_typed_us > interrupt_before_us) {
		session->interrupt_signal = SIGINT;
		session->interrupt_origin = INTERRUPT_RAW_KEY;
		if (session->is_command_stopped)
			resume(session);
	}
	if (session->is_command_stopped && terminal->suspend_typed_us &&
	    clock_now_us() < clock_after_ms(terminal->suspend_typed_us, KEY_EFFECT_MS)) {
		terminal->suspend_typed_us = 0;
		suspend(session, true);
	}
}

static void on_signal(struct session *session, int number, bool from_terminal)
{
	if (number == SIGTSTP) {
		suspend(session, false);
		return;
	}
	if (number == SIGCONT || number == SIGWINCH) {
		terminal_refresh(&session->streams.terminal);
		return;
	}
	if ((number == SIGTERM || number == SIGHUP) && !session->cancel_signal) {
		session->cancel_signal = number;
		session->grace_deadline_us = clock_after_ms(
			clock_now_us(),
			session->request->policy->limits.grace_ms.value + INIT_PATIENCE_MS);
	}
	if (number == SIGINT || number == SIGQUIT) {
		session->interrupt_signal = number;
		session->interrupt_origin = from_terminal ? INTERRUPT_TERMINAL : INTERRUPT_SENT;
	}
	tell_init(session, MESSAGE_SIGNAL, number);
	if (session->is_command_stopped)
		resume(session);
}

static void on_started(struct session *session, const struct started_message *started)
{
	struct result *const result = &session->result;
	session->started_us = clock_now_us();
	session->deadline_us = clock_after_ms(session->started_us, session->call.time_ms);
	/* On a busy machine the news comes late. A box's clock may not be the caller's. */
	if (started->began_us >= session->opened_us && started->began_us < session->started_us)
		session->started_us = started->began_us;
	session->exec_errno = started->exec_errno;
	result->has_started = true;
	result->enforcement.denials_reported = started->denials_reported;
	if (!started->denials_reported)
		VECTOR_PUSH(session->pool, &result->weaker, COMMAND_UNREPORTED);
}

static int on_message(struct session *session, const struct message *message,
		      struct packet_fds *fds, struct error *err)
{
	const struct terminal *const terminal = &session->streams.terminal;
	const bool is_ready = !session->hold || session->hold->watch.count;
	const bool has_started = session->result.has_started;
	if (message->kind == MESSAGE_FAILED) {
		*err = message->error;
		return -1;
	}
	if (message->kind == MESSAGE_READY && !is_ready && fds->count == READY_FD_COUNT)
		return hold_watch(session->hold, fds, err);
	if (message->kind == MESSAGE_TERMINAL && !has_started && fds->count == 1 &&
	    terminal->fd >= 0 && terminal->master_fd < 0)
		streams_connect_terminal(&session->streams, fds->fds[--fds->count]);
	else if (message->kind == MESSAGE_STARTED && is_ready && !has_started)
		on_started(session, &message->started);
	else if (message->kind == MESSAGE_DENIAL && has_started)
		denials_record(session->pool, &session->result.denials, session->request->policy,
			       &message->denial);
	else if (message->kind == MESSAGE_STOPPED && has_started)
		session->is_command_stopped = true;
	else if (message->kind == MESSAGE_EXITED && has_started)
		session->exited = message->exited;
	else
		return error_set(err, 0, "unexpected message %u from init", message->kind);
	session->has_exited = message->kind == MESSAGE_EXITED;
	return 0;
}

static int read_channel(struct session *session, struct error *err)
{
	struct message message;
	struct packet_fds fds = { .count = 0 };
	const int received = channel_receive(session->channel_fd, &message, &fds, err);
	session->has_lost_init = received == 0;
	const int result = received <= 0 ? received : on_message(session, &message, &fds, err);
	packet_close_fds(&fds);
	return result;
}

static uint64_t next_wake_us(const struct session *session)
{
	const uint64_t times_us[] = {
		session->deadline_us,
		session->grace_deadline_us,
		session->hold ? hold_wake_us(session->hold) : CLOCK_NEVER,
		terminal_is_waiting(&session->streams.terminal)
			? clock_after_ms(clock_now_us(), FOREGROUND_CHECK_MS)
			: CLOCK_NEVER,
	};
	uint64_t first_us = CLOCK_NEVER;
	for (size_t i = 0; i < ARRAY_SIZE(times_us); i++)
		first_us = times_us[i] < first_us ? times_us[i] : first_us;
	return first_us;
}

static int enforce(struct session *session, const struct pollfd *fds, struct error *err)
{
	const uint64_t now_us = clock_now_us();
	/* The news that the command ended in time may still be queued. */
	const bool is_late = now_us >= session->deadline_us &&
			     poll(&(struct pollfd){ session->channel_fd, POLLIN, 0 }, 1, 0) <= 0;

	/* The reasons to stop the tree also measure it: once killed, its processes leave no trace.
	 */
	session->is_grace_over = now_us >= session->grace_deadline_us;
	const bool is_exceeded = session->streams.output.is_exceeded;
	if (session->hold &&
	    hold_check(session->hold, fds + POLL_HOLD,
		       is_late || is_exceeded || session->is_grace_over ? HOLD_ALL : HOLD_NOTHING,
		       &session->hit, err) < 0)
		return -1;
	if (session->hit == LIMIT_NONE && (is_late || is_exceeded))
		session->hit = is_exceeded ? LIMIT_OUTPUT : session->time_limit;
	return 0;
}

static int turn(struct session *session, struct error *err)
{
	struct terminal *const terminal = &session->streams.terminal;
	struct pollfd fds[POLL_COUNT] = {
		[POLL_CHANNEL] = { session->channel_fd, POLLIN, 0 },
		[POLL_SIGNALS] = { session->signals.fd, POLLIN, 0 },
		[POLL_BOX] = { session->box_fd, POLLIN, 0 },
	};
	hold_poll(session->hold, fds + POLL_HOLD);
	streams_poll(&session->streams, fds + POLL_STREAMS);
	if (poll(fds, POLL_COUNT, clock_poll_timeout_ms(next_wake_us(session))) < 0 &&
	    errno != EINTR)
		return error_set(err, errno, "cannot wait for the jail");

	const uint64_t interrupt_before_us = terminal->interrupt_typed_us;
	streams_pump(&session->streams, fds + POLL_STREAMS);
	if (fds[POLL_CHANNEL].revents && read_channel(session, err) < 0)
		return -1;
	bool from_terminal;
	for (int number; fds[POLL_SIGNALS].revents &&
			 (number = signals_next(&session->signals, &from_terminal));)
		on_signal(session, number, from_terminal);
	session->has_box_spoken = fds[POLL_BOX].revents;
	if ((session->has_exited || session->has_lost_init) &&
	    !fds[POLL_HOLD + HOLD_POLL_MOUNTS].revents)
		return 0;
	follow_keys(session, interrupt_before_us);
	if (terminal_is_waiting(terminal))
		terminal_refresh(terminal);
	return enforce(session, fds, err);
}

int session_loop(struct session *session, struct error *err)
{
	/* Until the command starts, the time limit bounds a set-up that hangs on a dead mount. */
	const uint64_t time_ms = session->call.time_ms;
	session->started_us = clock_now_us();
	session->deadline_us = clock_after_ms(session->started_us, time_ms < 5000 ? 5000 : time_ms);
	session->grace_deadline_us = CLOCK_NEVER;
	/* Now, while there is only waiting to do. */
	session->result.note = hints_other_program(session->pool, session->request->policy,
						   &session->call, session->search_path);
	while (!session->has_exited && !session->has_lost_init && !session->is_grace_over &&
	       !session->has_box_spoken && session->hit == LIMIT_NONE)
		if (turn(session, err) < 0)
			return -1;
	return 0;
}
