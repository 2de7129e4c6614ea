#include "run/nested.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/process.h"
#include "base/text.h"
#include "limits/limits.h"
#include "plan/environment.h"
#include "sandbox/command.h"

enum {
	REKILL_MS = 20
};

struct nested {
	struct pool *pool;
	const struct request *request;
	struct signals signals;
	struct output output;
	struct result result;
	int children_fd;
	pid_t pid;
	int wait_status;
	bool has_ended, has_children;
	uint64_t deadline_us, grace_deadline_us;
	int cancel_signal, interrupt_signal;
	bool is_interrupt_from_terminal;
};

__attribute__((noreturn)) static void become_command(const struct nested *nested, pid_t parent,
						     const int fds[2])
{
	const struct call call = { .style = nested->request->style,
				   .words = nested->request->words };
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent ||
	    dup2(fds[0], STDOUT_FILENO) < 0 || dup2(fds[1], STDERR_FILENO) < 0 ||
	    process_reset_signals() < 0)
		_exit(EXIT_REFUSED);

	char found[PATH_MAX];
	const char *name = call.words[0];
	int code = environment_find_program(getenv("PATH"), name, found);
	if (call.style != CALL_NO_SHELL) {
		const bool is_script =
			call.style == CALL_SCRIPT || (code == ENOENT && !call.words[1]);
		name = PLAN_SHELL;
		execv(name, (char *const *)command_shell_argv(nested->pool, &call, is_script));
		code = errno;
	} else if (code == 0) {
		execv(found, (char *const *)call.words);
		code = errno;
	}
	fprintf(stderr, "sbxrun: cannot run %s: %s\n", text_escape(nested->pool, name),
		strerror(code));
	_exit(code == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE);
}

/* A terminal is left to the command unless its output has to be counted. */
static int open_output(struct nested *nested, enum stream stream, int fd, struct error *err)
{
	if (nested->output.limit_bytes != UNLIMITED || !isatty(fd))
		return output_add_pipe(&nested->output, stream, fd, geteuid(), err);
	const int copy = fcntl(fd, F_DUPFD_CLOEXEC, 3);
	return copy < 0 ? error_set(err, errno, "cannot copy descriptor %d", fd) : copy;
}

static int start(struct nested *nested, struct error *err)
{
	sigset_t children;
	sigemptyset(&children);
	sigaddset(&children, SIGCHLD);
	nested->children_fd = signalfd(-1, &children, SFD_NONBLOCK | SFD_CLOEXEC);
	if (nested->children_fd < 0 || sigprocmask(SIG_BLOCK, &children, NULL) < 0 ||
	    prctl(PR_SET_CHILD_SUBREAPER, 1) < 0)
		return error_set(err, errno, "cannot watch for the command's end");

	/* Two pipes to one file would lose the order of the lines. */
	struct stat out, errors;
	const bool is_one_file = fstat(STDOUT_FILENO, &out) == 0 &&
				 fstat(STDERR_FILENO, &errors) == 0 &&
				 path_same_file(&out, &errors);
	AUTO_CLOSE int out_fd = open_output(nested, STREAM_OUT, STDOUT_FILENO, err);
	AUTO_CLOSE int err_fd = out_fd < 0 || is_one_file
					? -1
					: open_output(nested, STREAM_ERR, STDERR_FILENO, err);
	if (out_fd < 0 || (!is_one_file && err_fd < 0))
		return -1;
	nested->output.error_stream = is_one_file ? STREAM_OUT : STREAM_ERR;

	const pid_t self = getpid();
	nested->pid = fork();
	if (nested->pid == 0)
		become_command(nested, self, (int[]){ out_fd, is_one_file ? out_fd : err_fd });
	nested->has_children = nested->pid > 0;
	return nested->pid < 0 ? error_set(err, errno, "cannot start the command") : 0;
}

/* Returns how many of the command's descendants it found killed. */
static unsigned reap(struct nested *nested)
{
	struct signalfd_siginfo pending;
	while (read(nested->children_fd, &pending, sizeof(pending)) > 0)
		;
	unsigned killed = 0;
	int status;
	pid_t pid;
	while ((pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0) {
		if (pid == nested->pid && !nested->has_ended) {
			nested->wait_status = status;
			nested->has_ended = true;
		} else {
			killed += WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
		}
	}
	nested->has_children = pid == 0;
	return killed;
}

/* The command is in this process's group, so it has had whatever the terminal sent. */
static void pass_on_signal(struct nested *nested, int number, bool from_terminal)
{
	const bool cancels = number == SIGTERM || number == SIGHUP;
	if (cancels || (!from_terminal && number != SIGWINCH))
		process_signal_descendants(number);
	if (number == SIGTSTP)
		signals_raise(SIGTSTP, false);
	if (number == SIGINT || number == SIGQUIT) {
		nested->interrupt_signal = number;
		nested->is_interrupt_from_terminal = from_terminal;
	}
	if (cancels && !nested->cancel_signal) {
		process_signal_descendants(SIGCONT);
		nested->cancel_signal = number;
		nested->grace_deadline_us = clock_after_ms(
			clock_now_us(), nested->request->policy->limits.grace_ms.value);
	}
}

static bool is_over(struct nested *nested)
{
	const uint64_t now_us = clock_now_us();
	if (nested->has_ended && (!nested->cancel_signal || !nested->has_children))
		return true;
	if (now_us >= nested->deadline_us)
		nested->result.limit = LIMIT_TIME;
	return nested->result.limit != LIMIT_NONE || nested->output.is_exceeded ||
	       now_us >= nested->grace_deadline_us;
}

static int watch(struct nested *nested, struct error *err)
{
	while (!is_over(nested)) {
		struct pollfd fds[STREAM_COUNT + 2] = {
			[STREAM_COUNT] = { nested->children_fd, POLLIN, 0 },
			[STREAM_COUNT + 1] = { nested->signals.fd, POLLIN, 0 },
		};
		const uint64_t wake_us = nested->deadline_us < nested->grace_deadline_us
						 ? nested->deadline_us
						 : nested->grace_deadline_us;
		output_poll(&nested->output, fds);
		if (poll(fds, ARRAY_SIZE(fds), clock_poll_timeout_ms(wake_us)) < 0 &&
		    errno != EINTR)
			return error_set(err, errno, "cannot wait for the command");
		output_pump(&nested->output, fds);
		if (fds[STREAM_COUNT].revents)
			reap(nested);

		bool from_terminal;
		for (int number; fds[STREAM_COUNT + 1].revents &&
				 (number = signals_next(&nested->signals, &from_terminal));)
			pass_on_signal(nested, number, from_terminal);
	}
	return 0;
}

static void kill_the_rest(struct nested *nested)
{
	while (nested->has_children && process_signal_descendants(SIGKILL) == 0) {
		poll(&(struct pollfd){ nested->children_fd, POLLIN, 0 }, 1, REKILL_MS);
		nested->result.leftovers += reap(nested);
	}
}

static void record_usage(struct nested *nested, uint64_t started_us)
{
	struct result *const result = &nested->result;
	struct rusage used = { 0 };
	getrusage(RUSAGE_CHILDREN, &used);
	result->wall_us = clock_now_us() - started_us;
	result->cpu_us = (uint64_t)(used.ru_utime.tv_sec + used.ru_stime.tv_sec) * 1000000 +
			 (uint64_t)(used.ru_utime.tv_usec + used.ru_stime.tv_usec);
	result->memory_peak_bytes = (uint64_t)used.ru_maxrss * 1024;
	result->output_bytes = output_total(&nested->output);
}

static void name_ending(struct nested *nested)
{
	struct result *const result = &nested->result;
	const enum limit_kind hit = nested->output.is_exceeded ? LIMIT_OUTPUT : result->limit;
	const int status = nested->has_ended ? nested->wait_status : SIGKILL;
	const bool is_interrupted = process_shell_status(status) == 128 + nested->interrupt_signal;
	if (hit != LIMIT_NONE)
		result_set_limit(result, hit,
				 limits_describe_own(nested->pool, nested->request->policy, hit));
	else
		result_set_ending(nested->pool, result, status,
				  nested->cancel_signal ? nested->cancel_signal
				  : is_interrupted	? nested->interrupt_signal
							: 0);
}

/* What the jail holds already is left to the jail. */
static uint64_t own_bound(struct policy_number wanted, struct policy_number jail)
{
	return wanted.value < jail.value ? wanted.value : UNLIMITED;
}

int nested_run(struct pool *pool, const struct request *request, const struct policy *jail)
{
	const struct policy *const policy = request->policy;
	const uint64_t started_us = clock_now_us();
	struct nested nested = {
		.pool = pool,
		.request = request,
		.children_fd = -1,
		.deadline_us = clock_after_ms(
			started_us, own_bound(policy->limits.time_ms, jail->limits.time_ms)),
		.grace_deadline_us = CLOCK_NEVER,
	};
	struct error err;
	signals_ignore_write_errors();
	if (signals_open(&nested.signals, &err) < 0)
		return supervisor_refuse(pool, request, &err);
	output_init(&nested.output, pool, &nested.signals,
		    own_bound(policy->limits.output_bytes, jail->limits.output_bytes));

	const bool is_sound = start(&nested, &err) == 0 && watch(&nested, &err) == 0;
	kill_the_rest(&nested);
	output_collect(&nested.output);
	output_flush(&nested.output, OUTPUT_PROMPT_MS);
	record_usage(&nested, started_us);
	if (is_sound && output_check(&nested.output, &err) == 0)
		name_ending(&nested);
	else
		result_set_error(pool, &nested.result, OUTCOME_FAILED, &err);
	fd_close(&nested.children_fd);
	const int status = supervisor_deliver(pool, request, &nested.result, &nested.output);
	if (nested.result.signal == SIGINT && nested.is_interrupt_from_terminal)
		signals_raise(SIGINT, false);
	return status;
}
