#include "box/tool_call.h"

#include <fcntl.h>
#include <string.h>

#include "base/amount.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "flow/flow.h"

static int open_streams(struct run *run, struct error *err)
{
	struct tool_call *const call = run->stdio.context;
	int *const stdio = run->call.stdio, ends[2];
	if (call->input.data && (stdio[STDIN_FILENO] = file_from_bytes("input", call->input)) < 0)
		return error_set(err, errno, "cannot hand the input to the box");
	if (output_make_pipe(ends, run->result.enforcement.host_uid, err) < 0)
		return -1;
	call->output_fd = ends[0];
	stdio[STDOUT_FILENO] = stdio[STDERR_FILENO] = ends[1];
	if (fcntl(call->output_fd, F_SETFL, O_NONBLOCK) < 0)
		return error_set(err, errno, "cannot set up a pipe");
	return 0;
}

static void hand_over(struct run *run)
{
	fd_close(&run->call.stdio[STDIN_FILENO]);
	fd_close(&run->call.stdio[STDOUT_FILENO]);
}

/* Takes what is there, up to the limit. Returns whether there may be more at once. */
static bool collect(struct run *run)
{
	struct tool_call *const call = run->stdio.context;
	char block[65536];
	const ssize_t count = call->output_fd < 0 ? 0 : read(call->output_fd, block, sizeof(block));
	if (count == 0)
		fd_close(&call->output_fd);
	if (count <= 0)
		return false;
	const uint64_t left = call->policy.limits.output_bytes.value - call->output.count;
	const size_t size = least((uint64_t)count, left);
	while (call->output.capacity < call->output.count + size)
		call->output.items = pool_grow(run->pool, call->output.items, call->output.capacity,
					       &call->output.capacity, 1);
	if (size)
		memcpy(call->output.items + call->output.count, block, size);
	call->output.count += size;
	run->is_output_exceeded |= size < (size_t)count;
	return size == (size_t)count;
}

static uint64_t poll_output(struct run *run, struct pollfd *fds)
{
	const struct tool_call *const call = run->stdio.context;
	fds[0] = (struct pollfd){ call->output_fd, POLLIN, 0 };
	return CLOCK_NEVER;
}

static void pump_output(struct run *run, const struct pollfd *fds)
{
	if (fds[0].revents)
		collect(run);
}

static void close_streams(struct run *run)
{
	struct tool_call *const call = run->stdio.context;
	while (collect(run))
		;
	run->result.output_bytes = call->output.count;
	if (call->output_fd >= 0)
		run->left_output = (struct packet_fds){ { fd_take(&call->output_fd) }, 1 };
}

static void lower(struct policy_number *limit, uint64_t first, uint64_t second)
{
	limit->value = least(limit->value, least(first, second));
}

/* Returns whether the call may go on; if not, its result says why. */
static bool admit(struct pool *pool, struct tool_call *call, const struct tool_request *request)
{
	struct error err;
	if (box_open(pool, request->box, &call->box, &err) <= 0) {
		result_set_error(pool, &call->result, OUTCOME_REFUSED, &err);
		return false;
	}
	call->box.cgroup_dir = request->cgroup_dir;
	call->policy = call->box.policy;
	call->policy.start_dir = request->most->start_dir;
	if (policy_is_flow(&call->policy) &&
	    !flow_admit(pool, &call->policy, flow_text_of(pool, request->style, request->words),
			&call->box.audit, &call->result))
		return false;
	return client_admit(&call->box, &call->policy, true, &call->client, &call->result);
}

bool tool_call_begin(struct pool *pool, struct tool_call *call, const struct tool_request *request)
{
	*call = (struct tool_call){ .client = CLIENT_NONE,
				    .input = request->input,
				    .output_fd = -1 };
	if (!admit(pool, call, request))
		return false;
	box_unlock(&call->box);
	lower(&call->policy.limits.time_ms, request->time_ms, request->most->limits.time_ms.value);
	lower(&call->policy.limits.output_bytes, request->output_bytes,
	      request->most->limits.output_bytes.value);
	call->request = (struct request){ .policy = &call->policy,
					  .style = request->style,
					  .words = request->words,
					  .audit = &call->box.audit };
	call->run = run_new(pool, &call->request, client_jail(&call->client),
			    (struct run_stdio){ .context = call,
						.open = open_streams,
						.hand_over = hand_over,
						.poll = poll_output,
						.pump = pump_output,
						.close = close_streams });
	return run_begin(call->run);
}

void tool_call_finish(struct tool_call *call)
{
	struct error err;
	if (call->run)
		call->result = call->run->result;
	else
		/* Sending the answer can take a while, and other calls need the box meanwhile. */
		box_unlock(&call->box);
	if (audit_result(&call->box.audit, &call->result, &err) < 0 && call->result.has_started)
		result_set_error(call->box.pool, &call->result, OUTCOME_FAILED, &err);
}

void tool_call_close(struct tool_call *call)
{
	client_close(&call->client);
	box_close(&call->box);
}
