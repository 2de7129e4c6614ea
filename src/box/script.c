#include "box/script.h"

#include "base/clock.h"
#include "base/process.h"
#include "box/visit.h"
#include "box/warden.h"
#include "jail/command.h"
#include "jail/serve.h"

enum {
	/* The box's own limits.time is meant for its calls, and may be very short. */
	SCRIPT_TIME_MS = 10 * 60 * 1000
};

static int wait_for_status(int channel_fd, struct error *err)
{
	const uint64_t deadline_us = clock_after_ms(clock_now_us(), SCRIPT_TIME_MS);
	struct message message;
	while (poll(&(struct pollfd){ channel_fd, POLLIN, 0 }, 1,
		    clock_poll_timeout_ms(deadline_us)) > 0 &&
	       channel_receive(channel_fd, &message, NULL, err) > 0) {
		if (message.kind == MESSAGE_EXITED)
			return process_shell_status(message.exited.wait_status);
		if (message.kind == MESSAGE_FAILED)
			return error_set(err, 0, "%s", message.error.text);
	}
	return error_set(err, 0, "a script in the box was killed, or took too long");
}

static int run(struct box *box, const struct call *call, struct error *err)
{
	AUTO_PASS struct pass pass = PASS_NONE;
	struct result result = { 0 };
	if (!entry_admit(box, false, &pass, &result))
		return error_set(err, 0, "%s", result.message);
	const int status = serve_send_call(pass.channel_fd, call, &(struct strings){ 0 }, err) < 0
				   ? -1
				   : wait_for_status(pass.channel_fd, err);
	return entry_leave(box->pool, &pass, &result) ? error_set(err, 0, "%s", result.message)
						      : status;
}

int box_run_script(struct box *box, const char *const *words, int stdout_fd, int stderr_fd,
		   struct error *err)
{
	const bool was_running = box_is_running(box);
	struct call call = { .style = CALL_SCRIPT,
			     .words = words,
			     .stdio = { CALL_NULL, stdout_fd, stderr_fd },
			     .time_ms = SCRIPT_TIME_MS };
	/* To the analysis it is one command, which gets the files and nothing else. */
	if (policy_is_flow(&box->policy)) {
		call.words = command_shell_argv(box->pool, &call, true);
		call.style = CALL_NO_SHELL;
	}
	const int status = run(box, &call, err);
	struct error ignored;
	if (!was_running)
		box_stop(box, &ignored);
	return status;
}
