#include "box/serve.h"

#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/process.h"
#include "box/serve_roster.h"
#include "sandbox/channel.h"

enum {
	STRAY_ROUND_MS = 1,
	TASKS_IF_UNLIMITED = 65536,
};

struct server {
	const struct plan *plan;
	int channel_fd;
	int ahead_fd; /* the channel of a call to come, which has no monitor yet; or -1 */
	uint64_t end_us;
	uint64_t channels, calls_told; /* how many it was given, and has said to be over */
	struct roster roster;
};

/* Takes the descriptor. */
static void open_call(struct server *server, int *fd, bool is_spare)
{
	AUTO_CLOSE int call_fd = fd_take(fd);
	if (call_fd < 0)
		return;
	const pid_t pid = fork();
	if (pid == 0)
		_exit(serve_monitor(server->plan, call_fd, is_spare));
	if (pid > 0) {
		roster_add(&server->roster, pid, fd_take(&call_fd));
		return;
	}
	struct message failed = { .kind = MESSAGE_FAILED };
	struct error lost;
	error_format(&failed.error, errno, "the box cannot start another process");
	channel_send(call_fd, &failed, NULL, &lost);
}

/* Returns as roster_reap() does. */
static int reap(struct server *server, int children_fd, struct error *err)
{
	struct signalfd_siginfo pending;
	while (read(children_fd, &pending, sizeof(pending)) > 0)
		;
	return roster_reap(&server->roster, err);
}

static int obey(struct server *server, struct error *err)
{
	struct message message;
	struct packet_fds fds = { .count = 0 };
	const int received = channel_receive(server->channel_fd, &message, &fds, err);
	if (received <= 0)
		return received < 0 ? -1 : error_set(err, 0, "the supervisor is gone");
	server->channels += fds.count;
	if (message.kind == MESSAGE_OPEN && fds.count == 1) {
		open_call(server, &fds.fds[0], false);
	} else if (message.kind == MESSAGE_OPEN_AHEAD && fds.count == 1) {
		open_call(server, &server->ahead_fd, false);
		server->ahead_fd = fd_take(&fds.fds[0]);
	} else if (message.kind == MESSAGE_SIGNAL) {
		server->end_us =
			clock_after_ms(clock_now_us(), server->plan->policy->limits.grace_ms.value);
		kill(-1, SIGTERM);
		kill(-1, SIGCONT);
	}
	packet_close_fds(&fds);
	return 0;
}

static int tell_empty(struct server *server, struct error *err)
{
	const struct message empty = { .kind = MESSAGE_EMPTY,
				       .calls_ended = server->channels - (server->ahead_fd >= 0) };
	if (empty.calls_ended == server->calls_told)
		return 0;
	server->calls_told = empty.calls_ended;
	return channel_send(server->channel_fd, &empty, NULL, err);
}

int serve_calls(const struct plan *plan, int channel_fd, int overlay_fd, struct error *err)
{
	const struct packet_fds overlay = { { overlay_fd }, overlay_fd >= 0 };
	AUTO_CLOSE int children_fd = call_watch_children(err);
	if (children_fd < 0 ||
	    channel_send(channel_fd, &(struct message){ .kind = MESSAGE_SERVING }, &overlay, err) <
		    0)
		return -1;
	fd_close(&overlay_fd);
	struct server server = {
		.plan = plan, .channel_fd = channel_fd, .ahead_fd = -1, .end_us = CLOCK_NEVER
	};
	server.roster.most_tasks =
		plan->max_tasks == RLIM_INFINITY ? TASKS_IF_UNLIMITED : plan->max_tasks;
	while (clock_now_us() < server.end_us) {
		struct pollfd fds[] = { { server.ahead_fd, POLLIN, 0 },
					{ channel_fd, POLLIN, 0 },
					{ children_fd, POLLIN, 0 } };
		const int wait_ms = server.roster.has_strays ? STRAY_ROUND_MS
							     : clock_poll_timeout_ms(server.end_us);
		if (poll(fds, ARRAY_SIZE(fds), wait_ms) < 0 && errno != EINTR)
			return error_set(err, errno, "cannot wait for calls");
		if (fds[0].revents & POLLHUP)
			fd_close(&server.ahead_fd);
		if (fds[0].revents)
			open_call(&server, &server.ahead_fd, false);
		if (fds[1].revents && obey(&server, err) < 0)
			return -1;
		const int has_children = reap(&server, children_fd, err);
		if (has_children < 0)
			return -1;
		if (has_children)
			continue;
		if (server.end_us != CLOCK_NEVER)
			break;
		if (tell_empty(&server, err) < 0)
			return -1;
		/* Only in an empty box: a spare would take pids from a job, and a job could change
		 * its limits. */
		open_call(&server, &server.ahead_fd, true);
	}
	return 0;
}
