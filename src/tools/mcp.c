#include "tools/mcp.h"

#include <limits.h>
#include <string.h>
#include <sys/signalfd.h>

#include "base/amount.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/process.h"
#include "stdio/signals.h"
#include "tools/mcp_message.h"

enum {
	CALLS_MAX = 64
};

enum {
	POLL_INPUT,
	POLL_SIGNALS,
	POLL_CALLS
};

struct mcp_call {
	struct pool pool;
	json_t *id; /* NULL for a free slot */
	bool is_script;
	struct tool_call *work;
};

struct server {
	const struct box *box;
	const struct policy *policy;
	struct mcp_call calls[CALLS_MAX];
	size_t call_count;
	int signals_fd;
	char *line;
	size_t size; /* of the line so far, even if that is more than is kept */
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
	/* A pipe with any room takes PIPE_BUF at once, so a deaf client cannot hold up a TERM. */
	for (size_t at = 0; at <= length && !server->is_over;) {
		struct pollfd fds[] = { { STDOUT_FILENO, POLLOUT, 0 },
					{ server->signals_fd, POLLIN, 0 } };
		const size_t size = least(length + 1 - at, PIPE_BUF);
		server->is_over = poll(fds, 2, -1) < 0 || !fds[0].revents ||
				  file_write_all(STDOUT_FILENO, text + at, size) < 0;
		at += size;
	}
}

/* A cancelled request gets no reply. */
static void finish(struct server *server, struct mcp_call *call, bool is_cancelled)
{
	if (is_cancelled)
		run_kill(call->work->run);
	tool_call_finish(call->work);
	if (!is_cancelled)
		send_message(server, mcp_message_result(call->id, call->work, call->is_script));
	tool_call_close(call->work);
	json_decref(call->id);
	pool_free(&call->pool);
	call->id = NULL;
	server->call_count--;
}

/* With NULL, a free slot. */
static struct mcp_call *find_call(struct server *server, const json_t *id)
{
	for (struct mcp_call *call = server->calls; call < server->calls + CALLS_MAX; call++)
		if (call->id ? json_equal(call->id, id) : !id)
			return call;
	return NULL;
}

/* Takes over the pool, which holds the request. */
static void begin(struct server *server, struct pool *pool, struct mcp_action *action)
{
	struct mcp_call *const call = find_call(server, NULL);
	struct tool_request *const request = &action->request;
	*call = (struct mcp_call){ *pool, json_incref(action->id), request->style == CALL_SCRIPT,
				   NULL };
	*pool = (struct pool){ 0 };
	server->call_count++;
	request->box = server->box->name;
	request->cgroup_dir = server->box->cgroup_dir;
	request->most = server->policy;
	call->work = pool_alloc(&call->pool, sizeof(*call->work));
	if (!tool_call_begin(&call->pool, call->work, request))
		finish(server, call, false);
}

static void obey(struct server *server)
{
	AUTO_POOL struct pool pool = { 0 };
	struct mcp_action action = { 0 };
	json_t *reply =
		mcp_message_read(&pool, server->policy, server->line, server->size, &action);
	struct mcp_call *const named = action.id ? find_call(server, action.id) : NULL;
	if (action.request.words && !find_call(server, NULL))
		reply = mcp_message_refuse(&pool, &action, action.id,
					   "too many calls are running; wait for one to end");
	else if (action.request.words)
		begin(server, &pool, &action);
	else if (named)
		finish(server, named, true);
	if (action.refusal)
		audit_write(&server->box->audit, "refusal", "a tool call", false, action.refusal,
			    ERROR_IGNORED);
	if (reply)
		send_message(server, reply);
	json_decref(action.id);
	server->size = 0;
}

static void read_input(struct server *server)
{
	char block[65536];
	const ssize_t count = read(STDIN_FILENO, block, sizeof(block));
	for (ssize_t i = 0; i < count; i++) {
		if (block[i] == '\n')
			obey(server);
		else if (server->size++ < MCP_MESSAGE_BYTES_MAX)
			server->line[server->size - 1] = block[i];
	}
	server->has_input_ended = count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR);
	if (server->has_input_ended)
		obey(server);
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
		struct pollfd *const own = fds + POLL_CALLS + count * RUN_POLL_COUNT;
		wake_us = least(wake_us, run_poll(call->work->run, own));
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
	const sigset_t endings = SIGNAL_SET(SIGTERM, SIGINT, SIGHUP);
	AUTO_CLOSE int signals_fd = signalfd(-1, &endings, SFD_CLOEXEC);
	if (signals_fd < 0 || sigprocmask(SIG_BLOCK, &endings, NULL) < 0)
		return error_set(err, errno, "cannot take over the signals");
	signals_ignore_write_errors();
	struct server server = { .box = box, .policy = policy, .signals_fd = signals_fd };
	server.line = pool_alloc(box->pool, MCP_MESSAGE_BYTES_MAX);
	while (!server.is_over)
		turn(&server);
	for (struct mcp_call *call = server.calls; server.call_count; call++)
		if (call->id)
			finish(&server, call, true);
	return 0;
}
