#include "tools/mcp.h"

#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "stdio/signals.h"
#include "tools/mcp_message.h"

enum {
	CALLS_MAX = 64,
	READ_BYTES = 64 << 10
};

enum {
	POLL_INPUT,
	POLL_SIGNALS,
	POLL_CALLS
};

struct mcp_call {
	struct pool pool;
	json_t *id; /* NULL for a free slot */
	const struct mcp_tool *tool;
	struct tool_call *work;
};

struct server {
	const struct box *box;
	const struct policy *policy;
	struct mcp_call calls[CALLS_MAX];
	size_t call_count;
	int signals_fd;
	char *input; /* with room for a whole message and one more read */
	size_t size;
	bool is_skipping; /* the rest of a line that is too long */
	bool has_input_ended, is_over;
};

static void send_message(struct server *server, json_t *message)
{
	AUTO_FREE char *text = json_dumps(message, JSON_COMPACT);
	json_decref(message);
	if (!text)
		return;
	const size_t length = strlen(text);
	text[length] = '\n';
	/* A pipe with any room takes this much at once, so a client that does not read holds up no
	 * TERM. */
	for (size_t at = 0; at <= length && !server->is_over;) {
		struct pollfd fds[] = { { STDOUT_FILENO, POLLOUT, 0 },
					{ server->signals_fd, POLLIN, 0 } };
		const size_t size = length + 1 - at < PIPE_BUF ? length + 1 - at : PIPE_BUF;
		server->is_over = poll(fds, 2, -1) < 0 || !fds[0].revents ||
				  file_write_all(STDOUT_FILENO, text + at, size) < 0;
		at += size;
	}
}

/* A cancelled request gets no reply. */
static void finish(struct server *server, struct mcp_call *call, bool is_cancelled)
{
	tool_call_finish(call->work);
	if (!is_cancelled)
		send_message(server,
			     mcp_message_reply(call->id, mcp_tools_result(call->tool, call->work)));
	tool_call_close(call->work);
	json_decref(call->id);
	pool_free(&call->pool);
	call->id = NULL;
	server->call_count--;
}

static void cancel(struct server *server, struct mcp_call *call)
{
	run_kill(call->work->run);
	finish(server, call, true);
}

/* With NULL, a free slot. */
static struct mcp_call *find_call(struct server *server, const json_t *id)
{
	for (struct mcp_call *call = server->calls; call < server->calls + CALLS_MAX; call++)
		if (id ? json_equal(call->id, id) : !call->id)
			return call;
	return NULL;
}

/* Takes over the pool, which holds the request. */
static void begin(struct server *server, struct pool *pool, struct mcp_action *action)
{
	struct mcp_call *const call = find_call(server, NULL);
	struct tool_request *const request = &action->request;
	if (!call) {
		action->refusal = "too many calls are running; wait for one to end";
		action->reply = mcp_message_reply(action->id, mcp_tools_refusal(action->refusal));
		return;
	}
	*call = (struct mcp_call){ *pool, json_incref(action->id), action->tool, NULL };
	*pool = (struct pool){ 0 };
	server->call_count++;
	request->box = server->box->name;
	request->cgroup_dir = server->box->cgroup_dir;
	request->most = server->policy;
	call->work = pool_alloc(&call->pool, sizeof(*call->work));
	if (!tool_call_begin(&call->pool, call->work, request))
		finish(server, call, false);
}

static void obey(struct server *server, const char *line, size_t size)
{
	AUTO_POOL struct pool pool = { 0 };
	struct error ignored;
	struct mcp_action action = mcp_message_read(&pool, server->policy, line, size);
	struct mcp_call *const cancelled =
		action.id && !action.tool ? find_call(server, action.id) : NULL;
	if (cancelled)
		cancel(server, cancelled);
	if (action.id && action.tool)
		begin(server, &pool, &action);
	if (action.refusal)
		audit_write(&server->box->audit, "refusal", "a tool call", false, action.refusal,
			    &ignored);
	if (action.reply)
		send_message(server, action.reply);
	json_decref(action.id);
}

static void read_input(struct server *server)
{
	ssize_t count = read(STDIN_FILENO, server->input + server->size, READ_BYTES);
	if (count < 0 && (errno == EAGAIN || errno == EINTR))
		return;
	server->has_input_ended = count <= 0;
	if (count <= 0) {
		server->input[server->size] = '\n';
		count = 1;
	}
	const char *start = server->input, *from = server->input + server->size;
	const char *const end = from + count;
	for (const char *feed; (feed = memchr(from, '\n', (size_t)(end - from)));
	     start = from = feed + 1) {
		if (!server->is_skipping)
			obey(server, feed - start > MCP_MESSAGE_BYTES_MAX ? NULL : start,
			     (size_t)(feed - start));
		server->is_skipping = false;
	}
	server->size = server->is_skipping ? 0 : (size_t)(end - start);
	if (start != server->input)
		memmove(server->input, start, server->size);
	if (server->size > MCP_MESSAGE_BYTES_MAX) {
		obey(server, NULL, 0);
		server->is_skipping = true;
		server->size = 0;
	}
}

static void turn(struct server *server)
{
	struct pollfd fds[POLL_CALLS + CALLS_MAX * RUN_POLL_COUNT];
	struct mcp_call *polled[CALLS_MAX];
	size_t count = 0;
	uint64_t wake_us = CLOCK_NEVER;
	fds[POLL_INPUT] = (struct pollfd){ server->has_input_ended ? -1 : STDIN_FILENO, POLLIN, 0 };
	fds[POLL_SIGNALS] = (struct pollfd){ server->signals_fd, POLLIN, 0 };
	for (struct mcp_call *call = server->calls; count < server->call_count; call++) {
		if (!call->id)
			continue;
		wake_us =
			clock_earlier(wake_us, run_poll(call->work->run,
							fds + POLL_CALLS + count * RUN_POLL_COUNT));
		polled[count++] = call;
	}
	poll(fds, POLL_CALLS + count * RUN_POLL_COUNT, clock_poll_timeout_ms(wake_us));
	for (size_t i = 0; i < count; i++)
		if (!run_step(polled[i]->work->run, fds + POLL_CALLS + i * RUN_POLL_COUNT))
			finish(server, polled[i], false);
	if (fds[POLL_INPUT].revents)
		read_input(server);
	server->is_over |=
		fds[POLL_SIGNALS].revents || (server->has_input_ended && !server->call_count);
}

int mcp_serve(const struct box *box, const struct policy *policy, struct error *err)
{
	struct server *const server = pool_alloc(box->pool, sizeof(*server));
	server->box = box;
	server->policy = policy;
	server->input = pool_alloc(box->pool, MCP_MESSAGE_BYTES_MAX + READ_BYTES);
	sigset_t endings;
	sigemptyset(&endings);
	sigaddset(&endings, SIGTERM);
	sigaddset(&endings, SIGINT);
	sigaddset(&endings, SIGHUP);
	AUTO_CLOSE int signals_fd = signalfd(-1, &endings, SFD_CLOEXEC);
	if (signals_fd < 0 || sigprocmask(SIG_BLOCK, &endings, NULL) < 0)
		return error_set(err, errno, "cannot take over the signals");
	signals_ignore_write_errors();
	server->signals_fd = signals_fd;
	while (!server->is_over)
		turn(server);
	for (struct mcp_call *call = server->calls; server->call_count; call++)
		if (call->id)
			cancel(server, call);
	return 0;
}
