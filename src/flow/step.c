/* step_run(): one command of a program, as a call (run/run.h) in a subjail with its grant. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/process.h"
#include "flow/net_monitor.h"
#include "run/run.h"

enum {
	/* The command's own descriptors are 0 to 3, so those that become them must be higher. */
	CONDUIT_COUNT = 4,
	POLL_SIGNALS = CONDUIT_COUNT,
	POLL_RESOLVER,
};

/*
 * A pipe of a jail without files. Given the stream itself, it could reopen that through /proc and
 * read what others have written, or a file that its view lacks.
 */
struct conduit {
	int stream_fd; /* borrowed: the shell's */
	int pipe_fd;   /* this side of the jail's pipe, or -1 */
};

struct step {
	struct shell *shell;
	const struct grant *grant;
	int output_fd;
	struct subjail subjail;
	struct net_monitor net;
	struct conduit conduits[CONDUIT_COUNT];
	char input[16384];
	size_t start, end; /* the part of `input` that is not yet passed on */
	int signal;	   /* the last that came, but TERM and HUP stay */
};

static bool has_files(const struct step *step)
{
	return step->subjail.view == SUBJAIL_FILES;
}

/* Returns the descriptor that the jail gets as `number`. */
static int connect_stream(struct step *step, int number, int stream_fd)
{
	const bool is_input = number == STDIN_FILENO;
	int ends[2];
	if (has_files(step) && number < 3)
		return fcntl(stream_fd, F_DUPFD_CLOEXEC, CONDUIT_COUNT);
	shell_pipe(step->shell, ends);
	step->conduits[number] = (struct conduit){ stream_fd, ends[is_input] };
	fcntl(ends[is_input], F_SETFL, O_NONBLOCK);
	AUTO_CLOSE int jail_fd = ends[!is_input];
	return fcntl(jail_fd, F_DUPFD_CLOEXEC, CONDUIT_COUNT);
}

static int open_streams(struct run *run, struct error *err)
{
	struct step *const step = run->stdio.context;
	const int *const fds = step->shell->fds;
	struct call *const call = &run->call;
	int *const stdio = call->stdio;
	struct stat input;
	stdio[0] = step->grant->has_stdin ? connect_stream(step, STDIN_FILENO, fds[0]) : CALL_NULL;
	stdio[1] = connect_stream(step, STDOUT_FILENO, fds[1]);
	/* Two pipes would lose the order of the lines. */
	stdio[2] = fds[2] == fds[1] ? fcntl(stdio[1], F_DUPFD_CLOEXEC, CONDUIT_COUNT)
				    : connect_stream(step, STDERR_FILENO, fds[2]);
	call->extra_fd = step->output_fd < 0 ? -1 : connect_stream(step, 3, step->output_fd);
	if (stdio[0] == -1 || stdio[1] < 0 || stdio[2] < 0 ||
	    (step->output_fd >= 0 && call->extra_fd < 0))
		return error_set(err, errno, "cannot set up a command's streams");
	call->stdin_is_file = fstat(stdio[0], &input) == 0 && S_ISREG(input.st_mode);
	return 0;
}

static void hand_over(struct run *run)
{
	for (int i = 0; i < 3; i++)
		fd_close(&run->call.stdio[i]);
	fd_close(&run->call.extra_fd);
}

static bool is_cancel(int number)
{
	return number == SIGTERM || number == SIGHUP;
}

/* A jail with files is in the process group, and init sends TERM and HUP to every process. */
static void take_signals(struct run *run)
{
	struct step *const step = run->stdio.context;
	for (int number; (number = shell_next_signal(step->shell));) {
		step->signal = is_cancel(step->signal) ? step->signal : number;
		if (!has_files(step) && !is_cancel(number))
			run_tell(run, MESSAGE_SIGNAL, number);
	}
}

/* An input that ends because the run does is only a part, which no sink may take for the whole. */
static void end_input(struct run *run)
{
	struct step *const step = run->stdio.context;
	take_signals(run);
	if (step->signal || step->shell->shared->has_ended) {
		subjail_end(&step->subjail);
		shell_end(step->shell, step->signal);
	}
	fd_close(&step->conduits[STDIN_FILENO].pipe_fd);
}

/* Returns whether the input goes on. */
static bool feed(struct step *step)
{
	const struct conduit *const conduit = &step->conduits[STDIN_FILENO];
	if (step->start == step->end) {
		const ssize_t count = read(conduit->stream_fd, step->input, sizeof(step->input));
		if (count <= 0)
			return count < 0 && (errno == EAGAIN || errno == EINTR);
		step->start = 0;
		step->end = (size_t)count;
	}
	const ssize_t count =
		write(conduit->pipe_fd, step->input + step->start, step->end - step->start);
	step->start += count > 0 ? (size_t)count : 0;
	return count >= 0 || errno == EAGAIN;
}

/* Returns whether any output came. */
static bool pass_output(const struct shell *shell, struct conduit *conduit)
{
	char block[65536];
	const ssize_t count =
		conduit->pipe_fd < 0 ? 0 : read(conduit->pipe_fd, block, sizeof(block));
	/* The command gets SIGPIPE, as it would have from the reader itself. */
	if (count == 0 ||
	    (count > 0 && !shell_write(shell, conduit->stream_fd, block, (size_t)count)))
		fd_close(&conduit->pipe_fd);
	return count > 0;
}

static uint64_t poll_streams(struct run *run, struct pollfd *fds)
{
	const struct step *const step = run->stdio.context;
	for (size_t i = 0; i < CONDUIT_COUNT; i++)
		fds[i] = (struct pollfd){ step->conduits[i].pipe_fd, i ? POLLIN : POLLOUT, 0 };
	if (fds[STDIN_FILENO].fd >= 0 && step->start == step->end)
		fds[STDIN_FILENO] = (struct pollfd){ step->conduits[0].stream_fd, POLLIN, 0 };
	fds[POLL_SIGNALS] = (struct pollfd){ step->shell->signals_fd, POLLIN, 0 };
	fds[POLL_RESOLVER] = (struct pollfd){ step->net.resolver_fd, POLLIN, 0 };
	return CLOCK_NEVER;
}

static void pump_streams(struct run *run, const struct pollfd *fds)
{
	struct step *const step = run->stdio.context;
	if (fds[POLL_SIGNALS].revents)
		take_signals(run);
	if (fds[STDIN_FILENO].revents && !feed(step))
		end_input(run);
	for (size_t i = STDOUT_FILENO; i < CONDUIT_COUNT; i++)
		if (fds[i].revents)
			pass_output(step->shell, &step->conduits[i]);
	if (fds[POLL_RESOLVER].revents)
		net_monitor_answer(step->shell, &step->net);
}

static void close_streams(struct run *run)
{
	struct step *const step = run->stdio.context;
	for (size_t i = 0; i < CONDUIT_COUNT; i++) {
		while (i != STDIN_FILENO && pass_output(step->shell, &step->conduits[i]))
			;
		fd_close(&step->conduits[i].pipe_fd);
	}
}

static int start(struct run *run, struct error *err)
{
	struct step *const step = run->jail.context;
	if ((step->subjail.has_gate &&
	     net_monitor_ask(step->shell, &step->net, step->grant->destination, err) < 0) ||
	    run_open_stdio(run, err) < 0 || subjail_start(&step->subjail, &run->call, err) < 0)
		return -1;
	run->channel_fd = step->subjail.sandbox.channel_fd;
	run->awaits_go = step->subjail.has_gate;
	return 0;
}

/* What belongs in the report of the whole run is passed on to that run's monitor. */
static int hear(struct run *run, const struct message *message, struct packet_fds *fds,
		struct error *err)
{
	struct step *const step = run->jail.context;
	if (message->kind == MESSAGE_READY) {
		if (net_monitor_connect(&step->net, fds, err) < 0)
			return -1;
		return step->subjail.has_gate ? channel_send_go(run->channel_fd, NULL, err) : 0;
	}
	const bool has_news = message->kind == MESSAGE_EXITED &&
			      (message->exited.leftovers || message->exited.hit_file_size);
	if (message->kind != MESSAGE_DENIAL && !has_news)
		return 0;
	return channel_send(step->shell->monitor_fd, message, NULL, err) < 0 ? -1 : 1;
}

static void stop(struct run *run)
{
	struct step *const step = run->jail.context;
	subjail_end(&step->subjail);
	net_monitor_close(step->shell, &step->net);
	error_format(&run->loss, 0, "a command's jail was killed");
}

/* Ends the whole run, if what became of this command calls for that. */
static void follow_ending(const struct step *step, struct run *run)
{
	const int status = run->exited.wait_status;
	if (run->error.text[0]) {
		/* Earlier commands may have run, so whatever the cause, this is no refusal. */
		run->error.is_refusal = false;
		run->error.step[0] = '\0';
		shell_fail(step->shell, &run->error);
	}
	if (run->exec_errno) {
		const char *const name = run->call.words[0];
		dprintf(step->shell->fds[STDERR_FILENO], "sbxrun: %s: %s\n",
			text_escape(run->pool, name),
			run->exec_errno == ENOENT && !strchr(name, '/')
				? "command not found"
				: strerror(run->exec_errno));
	}
	/*
	 * A command with files may handle Ctrl-C and go on. For any other, whoever sent the signal
	 * could sway a status that the program trusts.
	 */
	take_signals(run);
	if (step->signal && (is_cancel(step->signal) || !has_files(step) ||
			     process_shell_status(status) == 128 + step->signal))
		shell_end(step->shell, status ? status : has_files(step) ? 0 : step->signal);
}

int step_run(struct shell *shell, const struct grant *grant, const char *const *words,
	     const char *const *environment, int output_fd)
{
	const struct plan *const plan = shell->plan;
	struct step step = { shell, grant, output_fd, .net = NET_MONITOR_NONE };
	step.subjail = (struct subjail){ .plan = plan,
					 .view = grant->view,
					 .has_gate = grant->has_net && plan->gate_broker_fd >= 0,
					 .dir = grant->dir,
					 .sandbox = SANDBOX_NONE };
	for (size_t i = 0; i < CONDUIT_COUNT; i++)
		step.conduits[i].pipe_fd = -1;
	if (++shell->shared->commands > SHELL_COMMANDS_MAX)
		shell_fail(shell,
			   &(struct error){ .text = "the program has run 10,000 commands, which is "
						    "the most; move the loop into a script" });

	const struct request request = { .policy = plan->policy,
					 .style = CALL_EXECVP,
					 .words = words };
	const struct run_jail jail = { &step, .start = start, .hear = hear, .stop = stop };
	const struct run_stdio stdio = { .context = &step,
					 .open = open_streams,
					 .hand_over = hand_over,
					 .poll = poll_streams,
					 .pump = pump_streams,
					 .close = close_streams };
	struct run *const run = run_new(shell->pool, &request, jail, stdio);
	/* The monitor of the whole run holds the time limit. */
	run->call.time_ms = UNLIMITED;
	run->call.environment = environment;
	run->call.extra_fd = -1;
	VECTOR_APPEND(shell->pool, &run->call.passed_fds, &shell->passed);
	run->call.keeps_group = has_files(&step);

	shell_hold_signals(true);
	run_to_end(run);
	follow_ending(&step, run);
	shell_hold_signals(false);
	const int status = run->exited.wait_status;
	shell->last_signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
	return process_shell_status(status);
}
