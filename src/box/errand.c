#include "box/errand.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "box/serve.h"
#include "box/visit.h"
#include "flow/flow.h"
#include "limits/limits.h"
#include "plan/environment.h"
#include "run/hints.h"
#include "stdio/output.h"

enum {
	POLL_OUTPUT,
	POLL_CHANNEL,
	POLL_TICKET
};

enum {
	/* The monitor holds the time limit. This is for one that does not. */
	MONITOR_PATIENCE_MS = 500
};

/* Takes what is there, up to the limit. Returns whether there may be more at once. */
static bool collect(struct errand *errand)
{
	char block[65536];
	const ssize_t count =
		errand->output_fd < 0 ? 0 : read(errand->output_fd, block, sizeof(block));
	if (count == 0)
		fd_close(&errand->output_fd);
	if (count <= 0)
		return false;
	const uint64_t left = errand->policy.limits.output_bytes.value - errand->output.count;
	const size_t size = (uint64_t)count < left ? (size_t)count : (size_t)left;
	while (errand->output.capacity < errand->output.count + size)
		errand->output.items =
			pool_grow(errand->pool, errand->output.items, errand->output.capacity,
				  &errand->output.capacity, 1);
	if (size)
		memcpy(errand->output.items + errand->output.count, block, size);
	errand->output.count += size;
	if (size < (size_t)count)
		errand->hit = LIMIT_OUTPUT;
	return size == (size_t)count;
}

static void name_ending(struct errand *errand)
{
	struct result *const result = &errand->result;
	const struct exited_message *const exited = &errand->exited;
	const enum limit_kind hit = errand->hit		    ? errand->hit
				    : exited->hit_file_size ? LIMIT_FILE_SIZE
				    : exited->timed_out	    ? errand->time_limit
							    : LIMIT_NONE;
	if (errand->error.text[0]) {
		result_set_diagnosis(errand->pool, result, &errand->error);
	} else if (hit != LIMIT_NONE) {
		result_set_limit(result, hit,
				 limits_describe_own(errand->pool, &errand->policy, hit));
	} else if (errand->is_cancelled) {
		result_set_ending(errand->pool, result, SIGKILL, SIGKILL);
		result->message = "the caller cancelled it";
	} else {
		result_set_ending(errand->pool, result, exited->wait_status, 0);
		result->message = hints_explain(errand->pool, &errand->policy, &errand->call,
						exited->wait_status, 0);
	}
}

static void write_down(struct errand *errand)
{
	struct error err;
	if (audit_result(&errand->box.audit, &errand->result, &err) < 0 &&
	    errand->result.has_started)
		result_set_error(errand->pool, &errand->result, OUTCOME_FAILED, &err);
}

static void end(struct errand *errand)
{
	struct result *const result = &errand->result;
	if (!errand->has_exited)
		visit_call_off(errand->pass.channel_fd, &errand->exited);
	while (collect(errand))
		;
	if (errand->exited.has_background)
		visit_hand_back(errand->pass.channel_fd, &errand->output_fd, 1);
	result->wall_us = clock_now_us() - errand->started_us;
	result->cpu_us = errand->exited.cpu_us;
	result->output_bytes = errand->output.count;
	errand->pass.is_tidy = errand->has_exited && !errand->exited.has_background;
	if (!entry_leave(errand->pool, &errand->pass, result))
		name_ending(errand);
	write_down(errand);
}

static int send_call(struct errand *errand, struct bytes input, struct error *err)
{
	int ends[2];
	const struct strings variables = environment_of_caller(errand->pool, &errand->policy);
	AUTO_CLOSE int input_fd = input.data ? file_from_bytes("input", input) : -1;
	if (input.data && input_fd < 0)
		return error_set(err, errno, "cannot hand the input to the box");
	if (audit_call(&errand->box.audit, errand->call.words, err) < 0 ||
	    output_make_pipe(ends, errand->result.enforcement.host_uid, err) < 0)
		return error_refuse(err);
	AUTO_CLOSE int write_fd = ends[1];
	errand->output_fd = ends[0];
	if (fcntl(errand->output_fd, F_SETFL, O_NONBLOCK) < 0)
		return error_set(err, errno, "cannot set up a pipe");
	errand->call.stdio[STDIN_FILENO] = input.data ? input_fd : CALL_NULL;
	errand->call.stdio[STDOUT_FILENO] = errand->call.stdio[STDERR_FILENO] = write_fd;
	return serve_send_call(errand->pass.channel_fd, &errand->call, &variables, err);
}

static void lower(struct policy_number *limit, uint64_t most)
{
	limit->value = most < limit->value ? most : limit->value;
}

bool errand_begin(struct pool *pool, struct errand *errand, const struct errand_request *request)
{
	struct error err;
	*errand = (struct errand){ .pool = pool, .pass = PASS_NONE, .output_fd = -1 };
	const bool is_open = box_reopen(pool, request->box, &errand->box, &err) > 0;
	errand->box.cgroup_dir = request->cgroup_dir;
	if (!is_open)
		result_set_error(pool, &errand->result, OUTCOME_REFUSED, &err);
	errand->policy = errand->box.policy;
	errand->policy.start_dir = request->most->start_dir;
	const bool is_accepted =
		is_open && (!policy_is_flow(&errand->box.policy) ||
			    flow_admit(pool, &errand->policy,
				       flow_text_of(pool, request->style, request->words),
				       &errand->box.audit, &errand->result));
	if (!is_accepted || !entry_admit(&errand->box, true, &errand->pass, &errand->result)) {
		write_down(errand);
		errand_close(errand);
		return false;
	}
	box_unlock(&errand->box);
	lower(&errand->policy.limits.time_ms, request->time_ms);
	lower(&errand->policy.limits.output_bytes, request->output_bytes);
	lower(&errand->policy.limits.time_ms, request->most->limits.time_ms.value);
	lower(&errand->policy.limits.output_bytes, request->most->limits.output_bytes.value);
	const bool is_short = errand->pass.time_left_ms < errand->policy.limits.time_ms.value;
	errand->time_limit = is_short ? LIMIT_TOTAL_TIME : LIMIT_TIME;
	errand->call = (struct call){ .style = request->style,
				      .words = request->words,
				      .start_dir = errand->policy.start_dir,
				      .time_ms = is_short ? errand->pass.time_left_ms
							  : errand->policy.limits.time_ms.value };
	errand->started_us = clock_now_us();
	if (send_call(errand, request->input, &err) == 0) {
		errand->result.note = hints_other_program(pool, &errand->policy, &errand->call,
							  errand->pass.search_path);
		return true;
	}
	errand->error = err;
	end(errand);
	return false;
}

static uint64_t deadline_us(const struct errand *errand)
{
	return clock_after_ms(clock_after_ms(errand->started_us, MONITOR_PATIENCE_MS),
			      errand->call.time_ms);
}

uint64_t errand_poll(const struct errand *errand, struct pollfd *fds)
{
	fds[POLL_OUTPUT] = (struct pollfd){ errand->output_fd, POLLIN, 0 };
	fds[POLL_CHANNEL] = (struct pollfd){ errand->pass.channel_fd, POLLIN, 0 };
	fds[POLL_TICKET] = (struct pollfd){ errand->pass.ticket_fd, POLLIN, 0 };
	return deadline_us(errand);
}

static void hear_monitor(struct errand *errand)
{
	struct message message;
	struct error err;
	if (channel_receive(errand->pass.channel_fd, &message, NULL, &err) <= 0) {
		error_format(&errand->error, 0, VISIT_LOST_MONITOR);
	} else if (message.kind == MESSAGE_FAILED) {
		errand->error = message.error;
	} else if (message.kind == MESSAGE_STARTED) {
		errand->result.has_started = true;
		errand->result.enforcement.denials_reported = message.started.denials_reported;
	} else if (message.kind == MESSAGE_DENIAL) {
		denials_record(errand->pool, &errand->result.denials, &errand->policy,
			       &message.denial);
	} else if (message.kind == MESSAGE_EXITED) {
		errand->exited = message.exited;
		errand->has_exited = true;
	}
}

bool errand_step(struct errand *errand, const struct pollfd *fds)
{
	if (fds[POLL_OUTPUT].revents)
		collect(errand);
	if (fds[POLL_CHANNEL].revents)
		hear_monitor(errand);
	else if (clock_now_us() >= deadline_us(errand))
		errand->hit = errand->time_limit;
	if (!errand->has_exited && !errand->hit && !errand->error.text[0] &&
	    !fds[POLL_TICKET].revents)
		return true;
	end(errand);
	return false;
}

void errand_cancel(struct errand *errand)
{
	errand->is_cancelled = true;
	end(errand);
}

void errand_close(struct errand *errand)
{
	fd_close(&errand->output_fd);
	pass_close(&errand->pass);
	box_close(&errand->box);
}
