/* keeper_run(): one command in a subjail with its grant, from outside the subjail. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/process.h"
#include "base/text.h"
#include "flow/conduit.h"
#include "flow/net_monitor.h"

enum {
	POLL_CHANNEL,
	POLL_SIGNALS,
	POLL_RESOLVER,
	POLL_CONDUITS,
	POLL_COUNT = POLL_CONDUITS + CONDUIT_COUNT,
};

struct keeper {
	struct shell *shell;
	struct subjail subjail;
	struct net_monitor tap;
	struct conduit conduits[CONDUIT_COUNT];
	int signal; /* the last that came, but TERM and HUP stay */
	int exec_errno, wait_status;
	bool has_exited;
};

static bool has_files(const struct keeper *keeper)
{
	return keeper->subjail.view == SUBJAIL_FILES;
}

/* Returns the descriptor that the jail gets as `number`. */
static int connect_stream(struct keeper *keeper, int number, int stream_fd)
{
	AUTO_CLOSE int own_fd = has_files(keeper) && number < 3
					? -1
					: conduit_open(keeper->shell, &keeper->conduits[number],
						       stream_fd, number == STDIN_FILENO);
	return fcntl(own_fd < 0 ? stream_fd : own_fd, F_DUPFD_CLOEXEC, SUBJAIL_FD_MIN);
}

static int start(struct keeper *keeper, const struct grant *grant, int output_fd, struct error *err)
{
	const int *const fds = keeper->shell->fds;
	struct subjail *const subjail = &keeper->subjail;
	int *const stdio = subjail->call.stdio;
	if (subjail->has_gate &&
	    net_monitor_ask(keeper->shell, &keeper->tap, grant->destination, err) < 0)
		return -1;
	stdio[0] = grant->has_stdin ? connect_stream(keeper, STDIN_FILENO, fds[0]) : CALL_NULL;
	stdio[1] = connect_stream(keeper, STDOUT_FILENO, fds[1]);
	/* Two pipes would lose the order of the lines. */
	stdio[2] = fds[2] == fds[1] ? fcntl(stdio[1], F_DUPFD_CLOEXEC, SUBJAIL_FD_MIN)
				    : connect_stream(keeper, STDERR_FILENO, fds[2]);
	subjail->extra_fd = output_fd < 0 ? -1 : connect_stream(keeper, 3, output_fd);
	const int result = stdio[0] == -1 || stdio[1] < 0 || stdio[2] < 0 ||
					   (output_fd >= 0 && subjail->extra_fd < 0)
				   ? error_set(err, errno, "cannot set up a command's streams")
				   : subjail_start(subjail, err);
	for (int i = 0; i < 3; i++)
		fd_close(&stdio[i]);
	fd_close(&subjail->extra_fd);
	return result;
}

static int hear(struct keeper *keeper, struct error *err)
{
	struct message message;
	struct packet_fds fds = { .count = 0 };
	int result = channel_receive(keeper->subjail.channel_fd, &message, &fds, err);
	if (result <= 0)
		return result < 0 ? -1 : error_set(err, 0, "a command's jail was killed");
	if (message.kind == MESSAGE_FAILED) {
		*err = message.error;
		result = -1;
	} else if (message.kind == MESSAGE_READY) {
		result = net_monitor_connect(&keeper->tap, &fds, err);
		if (result == 0 && keeper->subjail.has_gate)
			result = channel_send(keeper->subjail.channel_fd,
					      &(struct message){ .kind = MESSAGE_GO }, NULL, err);
	} else if (message.kind == MESSAGE_STARTED) {
		keeper->exec_errno = message.started.exec_errno;
	} else if (message.kind != MESSAGE_STOPPED) {
		keeper->has_exited = message.kind == MESSAGE_EXITED;
		keeper->wait_status = message.exited.wait_status;
		if (!keeper->has_exited || message.exited.leftovers || message.exited.hit_file_size)
			result = channel_send(keeper->shell->monitor_fd, &message, NULL, err);
	}
	packet_close_fds(&fds);
	return result;
}

static bool is_cancel(int number)
{
	return number == SIGTERM || number == SIGHUP;
}

/* A jail with files is in the process group, and init sends TERM and HUP to every process. */
static void take_signals(struct keeper *keeper)
{
	for (int number; (number = shell_next_signal(keeper->shell));) {
		keeper->signal = is_cancel(keeper->signal) ? keeper->signal : number;
		if (!has_files(keeper) && !is_cancel(number))
			channel_send(keeper->subjail.channel_fd,
				     &(struct message){ .kind = MESSAGE_SIGNAL, .signal = number },
				     NULL, &(struct error){ 0 });
	}
}

/* An input that ends because the run does is only a part, which no sink may take for the whole. */
static void end_input(struct keeper *keeper)
{
	take_signals(keeper);
	if (keeper->signal || keeper->shell->shared->has_ended) {
		subjail_end(&keeper->subjail);
		shell_end(keeper->shell, keeper->signal);
	}
	fd_close(&keeper->conduits[STDIN_FILENO].pipe_fd);
}

static int turn(struct keeper *keeper, struct error *err)
{
	struct pollfd fds[POLL_COUNT] = {
		[POLL_CHANNEL] = { keeper->subjail.channel_fd, POLLIN, 0 },
		[POLL_SIGNALS] = { keeper->shell->signals_fd, POLLIN, 0 },
		[POLL_RESOLVER] = { keeper->tap.resolver_fd, POLLIN, 0 },
	};
	for (size_t i = 0; i < CONDUIT_COUNT; i++)
		fds[POLL_CONDUITS + i] = conduit_poll(&keeper->conduits[i]);
	if (poll(fds, POLL_COUNT, -1) < 0 && errno != EINTR)
		return error_set(err, errno, "cannot wait for a command");
	if (fds[POLL_SIGNALS].revents)
		take_signals(keeper);
	if (fds[POLL_RESOLVER].revents)
		net_monitor_answer(keeper->shell, &keeper->tap);
	for (size_t i = 0; i < CONDUIT_COUNT; i++)
		if (fds[POLL_CONDUITS + i].revents &&
		    !conduit_pump(keeper->shell, &keeper->conduits[i]) && i == STDIN_FILENO)
			end_input(keeper);
	return fds[POLL_CHANNEL].revents ? hear(keeper, err) : 0;
}

static void finish(struct keeper *keeper)
{
	for (size_t i = 0; i < CONDUIT_COUNT; i++) {
		while (i != STDIN_FILENO && conduit_pump(keeper->shell, &keeper->conduits[i]))
			;
		fd_close(&keeper->conduits[i].pipe_fd);
	}
	net_monitor_close(keeper->shell, &keeper->tap);
	subjail_end(&keeper->subjail);
	if (keeper->exec_errno) {
		AUTO_POOL struct pool pool = { 0 };
		const char *const name = keeper->subjail.call.words[0];
		dprintf(keeper->shell->fds[STDERR_FILENO], "sbxrun: %s: %s\n",
			text_escape(&pool, name),
			keeper->exec_errno == ENOENT && !strchr(name, '/')
				? "command not found"
				: strerror(keeper->exec_errno));
	}
	/* A command with files may handle Ctrl-C and go on. For any other, a signal would sway the
	 * status. */
	take_signals(keeper);
	if (keeper->signal && (is_cancel(keeper->signal) || !has_files(keeper) ||
			       process_shell_status(keeper->wait_status) == 128 + keeper->signal))
		shell_end(keeper->shell, keeper->wait_status ? keeper->wait_status
					 : has_files(keeper) ? 0
							     : keeper->signal);
}

int keeper_run(struct shell *shell, const struct grant *grant, const char *const *words,
	       const char *const *environment, int output_fd)
{
	AUTO_POOL struct pool pool = { 0 };
	const struct plan *const plan = shell->plan;
	struct keeper *const keeper = pool_alloc(&pool, sizeof(*keeper));
	struct error err;
	keeper->shell = shell;
	keeper->tap = NET_MONITOR_NONE;
	keeper->subjail =
		(struct subjail){ .plan = plan,
				  .view = grant->view,
				  .has_gate = grant->has_net && plan->gate_broker_fd >= 0,
				  .dir = grant->dir,
				  .call = { .style = CALL_NO_SHELL,
					    .words = words,
					    .environment = environment,
					    .time_ms = UNLIMITED,
					    .is_in_subjail = true,
					    .keeps_group = grant->view == SUBJAIL_FILES,
					    .has_fd_3 = output_fd >= 0,
					    .has_write_monitor = plan->zones.has_protected &&
								 grant->view != SUBJAIL_WRITE } };
	for (size_t i = 0; i < CONDUIT_COUNT; i++)
		keeper->conduits[i].pipe_fd = -1;
	if (++shell->shared->commands > SHELL_COMMANDS_MAX)
		shell_fail(shell,
			   &(struct error){ .text = "the program has run 10,000 commands, which is "
						    "the most; move the loop into a script" });

	shell_hold_signals(true);
	int result = start(keeper, grant, output_fd, &err);
	while (result >= 0 && !keeper->has_exited)
		result = turn(keeper, &err);
	if (result < 0) {
		subjail_end(&keeper->subjail);
		shell_fail(shell, &err);
	}
	finish(keeper);
	shell_hold_signals(false);
	shell->last_signal = WIFSIGNALED(keeper->wait_status) ? WTERMSIG(keeper->wait_status) : 0;
	return process_shell_status(keeper->wait_status);
}
