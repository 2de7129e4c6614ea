#include "sandbox/monitor.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/process.h"
#include "sandbox/command.h"
#include "sandbox/descriptors.h"

enum {
	/* A flood of denied calls is slowed to one a millisecond, after a burst. */
	DENIAL_INTERVAL_US = 1000,
	DENIAL_BURST_US = 2000 * DENIAL_INTERVAL_US,
	/* A timer in the jail can send SIGCONT, so a suspended jail is stopped again and again. */
	RESTOP_MS = 20,
	/* A fork can race with a kill that goes process by process, so that is repeated. */
	REKILL_US = 1000,
};

struct monitor {
	const struct spec *spec;
	const struct hooks *hooks;
	const struct call *call;
	int channel_fd, children_fd;
	struct command command;
	uint64_t deadline_us;	    /* the supervisor has it too, but may be stopped */
	uint64_t grace_deadline_us; /* CLOCK_NEVER until a cancel */
	uint64_t denial_debt_us;    /* when the denials so far would end at the allowed rate */
	bool has_ended, has_children, is_suspended, is_abandoned;
	struct exited_message exited;
};

/* A send that waited for a stopped supervisor would keep this process from its deadline. */
static bool can_send(const struct monitor *monitor)
{
	return poll(&(struct pollfd){ monitor->channel_fd, POLLOUT, 0 }, 1, 0) > 0;
}

static int reap(struct monitor *monitor, struct error *err)
{
	struct signalfd_siginfo pending;
	if (read(monitor->children_fd, &pending, sizeof(pending)) < 0 && errno != EAGAIN)
		return error_set(err, errno, "cannot read a signal");

	int status;
	pid_t pid;
	while ((pid = waitpid(-1, &status, WNOHANG | WUNTRACED | __WALL)) > 0) {
		const bool is_command = pid == monitor->command.pid && !monitor->has_ended;
		if (WIFSTOPPED(status)) {
			const struct message stopped = { .kind = MESSAGE_STOPPED };
			if (is_command && !monitor->is_suspended && can_send(monitor) &&
			    channel_send(monitor->channel_fd, &stopped, NULL, err) < 0)
				return -1;
			continue;
		}
		if (monitor->spec && monitor->spec->file_size_bytes != RLIM_INFINITY &&
		    process_shell_status(status) == 128 + SIGXFSZ)
			monitor->exited.hit_file_size = true;
		if (is_command) {
			monitor->exited.wait_status = status;
			monitor->has_ended = true;
		} else if (monitor->exited.timed_out && WIFSIGNALED(status)) {
			monitor->exited.leftovers++;
		}
	}
	monitor->has_children = pid == 0;
	return 0;
}

static bool has_two_free_descriptors(int any_fd)
{
	AUTO_CLOSE int first_fd = fcntl(any_fd, F_DUPFD_CLOEXEC, 0);
	AUTO_CLOSE int second_fd = fcntl(any_fd, F_DUPFD_CLOEXEC, 0);
	return first_fd >= 0 && second_fd >= 0;
}

/*
 * Signals all of the call's processes. In a shared jail they must be found in /proc, which takes
 * descriptors and memory, and there the job can lower the monitor's limits on both. The monitor
 * then ends, and its parent has to kill the processes.
 */
static void signal_tree(const struct monitor *monitor, int number)
{
	if (!monitor->call->shares_jail)
		kill(-1, number);
	else if (!has_two_free_descriptors(monitor->channel_fd) ||
		 process_signal_descendants(number) < 0)
		_exit(EXIT_REFUSED);
}

static void forward_signal(struct monitor *monitor, int number)
{
	if (number != SIGTERM && number != SIGHUP) {
		/* As from a terminal, it goes to the command's process group, if there is one. */
		if (monitor->call->keeps_group)
			signal_tree(monitor, number);
		else if (!monitor->has_ended && kill(-monitor->command.pid, number) < 0)
			kill(monitor->command.pid, number);
		return;
	}
	/* These two cancel the call. A stopped process has to run again to handle them. */
	if (monitor->grace_deadline_us == CLOCK_NEVER)
		monitor->grace_deadline_us =
			clock_after_ms(clock_now_us(), monitor->call->grace_ms);
	monitor->is_suspended = false;
	signal_tree(monitor, number);
	signal_tree(monitor, SIGCONT);
}

static int obey(struct monitor *monitor, struct error *err)
{
	struct message message;
	const int received = channel_receive(monitor->channel_fd, &message, NULL, err);
	monitor->is_abandoned = received == 0;
	if (received <= 0)
		return received;
	switch (message.kind) {
	case MESSAGE_SIGNAL:
		forward_signal(monitor, message.signal);
		return 0;
	case MESSAGE_SUSPEND:
		monitor->is_suspended = true;
		return 0;
	case MESSAGE_RESUME:
		monitor->is_suspended = false;
		signal_tree(monitor, SIGCONT);
		return 0;
	default:
		return error_set(err, 0, "unexpected message %u", message.kind);
	}
}

static int send_denial(struct monitor *monitor, const struct message *message, struct error *err)
{
	const uint64_t now_us = clock_now_us();
	if (monitor->denial_debt_us < now_us)
		monitor->denial_debt_us = now_us;
	monitor->denial_debt_us += DENIAL_INTERVAL_US;
	return channel_send(monitor->channel_fd, message, NULL, err);
}

static int answer_denial(struct monitor *monitor, struct error *err)
{
	struct message message = { .kind = MESSAGE_DENIAL };
	return notify_answer(&monitor->command.notifier, &message.denial)
		       ? send_denial(monitor, &message, err)
		       : 0;
}

/* Takes one message, if there is any. Returns 1 if there was. */
static int hear_interpreter(struct monitor *monitor, struct error *err)
{
	struct message message;
	int *const fd = &monitor->command.interpreter_fd;
	if (*fd < 0 || poll(&(struct pollfd){ *fd, POLLIN, 0 }, 1, 0) <= 0)
		return 0;
	const int received = channel_receive(*fd, &message, NULL, err);
	if (received <= 0) {
		fd_close(fd);
		return received;
	}
	if (message.kind == MESSAGE_FAILED) {
		*err = message.error;
		return -1;
	}
	if (message.kind == MESSAGE_DENIAL)
		return send_denial(monitor, &message, err) < 0 ? -1 : 1;
	monitor->exited.leftovers += message.exited.leftovers;
	monitor->exited.hit_file_size |= message.exited.hit_file_size;
	return 1;
}

static int wait_for_event(struct monitor *monitor, struct error *err)
{
	const uint64_t now_us = clock_now_us();
	const bool is_throttled = monitor->denial_debt_us > now_us + DENIAL_BURST_US ||
				  (monitor->denial_debt_us && !can_send(monitor));
	uint64_t wake_us = clock_earlier(monitor->deadline_us, monitor->grace_deadline_us);
	if (is_throttled || monitor->is_suspended)
		wake_us = clock_after_ms(now_us, is_throttled ? 1 : RESTOP_MS);
	if (monitor->is_suspended)
		signal_tree(monitor, SIGSTOP);

	struct pollfd fds[] = {
		{ monitor->children_fd, POLLIN, 0 },
		{ monitor->channel_fd, POLLIN, 0 },
		{ is_throttled ? -1 : monitor->command.notifier.listener_fd, POLLIN, 0 },
		{ is_throttled ? -1 : monitor->command.interpreter_fd, POLLIN, 0 },
	};
	if (poll(fds, ARRAY_SIZE(fds), clock_poll_timeout_ms(wake_us)) < 0 && errno != EINTR)
		return error_set(err, errno, "cannot wait for the command");
	if ((fds[0].revents && reap(monitor, err) < 0) ||
	    (fds[1].revents && obey(monitor, err) < 0) ||
	    (fds[3].revents && hear_interpreter(monitor, err) < 0))
		return -1;
	if (fds[2].revents & POLLIN)
		return answer_denial(monitor, err);
	if (fds[2].revents)
		fd_close(&monitor->command.notifier.listener_fd);
	return 0;
}

static bool is_over(struct monitor *monitor)
{
	/* After a cancel the whole tree has its grace, not only the command. */
	const uint64_t now_us = clock_now_us();
	if (monitor->has_ended &&
	    (monitor->grace_deadline_us == CLOCK_NEVER || !monitor->has_children))
		return true;
	if (now_us >= monitor->deadline_us) {
		monitor->exited.timed_out = true;
		monitor->deadline_us = CLOCK_NEVER;
		forward_signal(monitor, SIGTERM);
	}
	return monitor->exited.hit_file_size || monitor->is_abandoned ||
	       now_us >= monitor->grace_deadline_us;
}

/* Returns once none of the call's processes can run. */
static void kill_the_rest(struct monitor *monitor)
{
	while (monitor->has_children) {
		int status;
		pid_t pid;
		signal_tree(monitor, SIGKILL);
		const int flags = __WALL | (monitor->call->shares_jail ? WNOHANG : 0);
		while ((pid = waitpid(-1, &status, flags)) > 0)
			monitor->exited.leftovers += pid != monitor->command.pid &&
						     WIFSIGNALED(status) &&
						     WTERMSIG(status) == SIGKILL;
		monitor->has_children = pid == 0;
		if (monitor->has_children)
			usleep(REKILL_US);
	}
	if (monitor->hooks->settle)
		monitor->hooks->settle();
}

static void finish(struct monitor *monitor)
{
	const bool may_stay = monitor->call->may_leave_processes && monitor->has_ended &&
			      monitor->grace_deadline_us == CLOCK_NEVER &&
			      !monitor->exited.hit_file_size;
	if (!may_stay)
		kill_the_rest(monitor);
	monitor->exited.has_background = monitor->has_children;
	if (!monitor->has_ended)
		monitor->exited.wait_status = SIGKILL;

	struct rusage used = { 0 };
	getrusage(RUSAGE_CHILDREN, &used);
	monitor->exited.cpu_us = (uint64_t)(used.ru_utime.tv_sec + used.ru_stime.tv_sec) * 1000000 +
				 (uint64_t)(used.ru_utime.tv_usec + used.ru_stime.tv_usec);
	monitor->exited.max_rss_bytes = (uint64_t)used.ru_maxrss * 1024;
	monitor->exited.written_bytes = (uint64_t)used.ru_oublock * 512;
}

int monitor_watch_children(struct error *err)
{
	const sigset_t children = SIGNAL_SET(SIGCHLD);
	const int fd = signalfd(-1, &children, SFD_NONBLOCK | SFD_CLOEXEC);
	return fd < 0 ? error_set(err, errno, "cannot watch for the command's end") : fd;
}

/*
 * The command would inherit this filter, so it can go on only once the command has started. The
 * job can do nothing with that moment: it cannot trace the monitor, and until the filter is on
 * the monitor reads nothing of the job's, but for an image's lists of accounts.
 */
static int confine_self(struct pool *pool, const struct spec *spec, struct error *err)
{
	const struct filter filter = filter_for_monitor(pool, &spec->syscalls);
	return filter_load(&filter, err) < 0 ? error_in_step(err, "seccomp") : 0;
}

static int start(struct pool *pool, struct monitor *monitor, struct error *err)
{
	const struct call *const call = monitor->call;
	struct command *const command = &monitor->command;
	/* It stays open, or the master would see a hang-up when the job closed its own copies. */
	int terminal_fd = -1;
	if (descriptors_install(call, monitor->channel_fd, &terminal_fd, err) < 0)
		return error_in_step(err, "stdio");
	monitor->children_fd = monitor_watch_children(err);
	if (monitor->children_fd < 0)
		return -1;

	const uint64_t began_us = clock_now_us();
	monitor->has_children = true;
	if (command_start(pool, monitor->spec, monitor->hooks, call, terminal_fd, command, err) < 0)
		return error_in_step(err, "command");
	descriptors_release(call);
	command->started.began_us = began_us;
	monitor->deadline_us = clock_after_ms(clock_now_us(), call->time_ms);

	const struct message started = { .kind = MESSAGE_STARTED, .started = command->started };
	if (channel_send(monitor->channel_fd, &started, NULL, err) < 0)
		return -1;
	return monitor->spec ? confine_self(pool, monitor->spec, err) : 0;
}

int monitor_run(struct pool *pool, const struct spec *spec, const struct hooks *hooks,
		const struct call *call, int channel_fd, struct notifier *notifier,
		struct error *err)
{
	struct stopwatch watch = trace_start(spec ? spec->trace : NULL, "init");
	struct monitor monitor = { .spec = spec,
				   .hooks = hooks,
				   .call = call,
				   .channel_fd = channel_fd,
				   .grace_deadline_us = CLOCK_NEVER };
	int result = start(pool, &monitor, err);
	trace_lap(&watch, "spawn");
	while (result == 0 && !is_over(&monitor))
		result = wait_for_event(&monitor, err);
	if (result < 0) {
		kill_the_rest(&monitor);
		return -1;
	}
	finish(&monitor);
	while ((result = hear_interpreter(&monitor, err)) > 0)
		;
	if (result < 0)
		return -1;
	fd_close(&monitor.children_fd);
	*notifier = monitor.command.notifier;
	trace_lap(&watch, "run");
	return channel_send(channel_fd,
			    &(struct message){ .kind = MESSAGE_EXITED, .exited = monitor.exited },
			    NULL, err);
}
