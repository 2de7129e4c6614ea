#include "sandbox/monitor.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/process.h"
#include "layers/rename.h"
#include "sandbox/command.h"
#include "sandbox/notify.h"

enum {
	/* A flood of denied calls is slowed to one a millisecond, after a burst. */
	DENIAL_INTERVAL_US = 1000,
	DENIAL_BURST_US = 2000 * DENIAL_INTERVAL_US,
	/* A timer in the jail can send SIGCONT, so a suspended jail is stopped again and again. */
	RESTOP_MS = 20,
	REKILL_US = 1000,
};

struct monitor {
	const struct plan *plan;
	bool is_in_box, has_write_monitor;
	int channel_fd, children_fd;
	struct command command;
	uint64_t deadline_us;	    /* also kept here, for when the supervisor is stopped */
	uint64_t grace_deadline_us; /* CLOCK_NEVER until a cancel */
	uint64_t denial_debt_us;    /* when the denials so far will have been paid for */
	bool has_ended, has_children, is_suspended, is_abandoned;
	struct exited_message exited;
};

/* Returns the slave, now this session's controlling terminal, and sends the master out. */
static int terminal_open(const struct call *call, int channel_fd, struct error *err)
{
	const int flags = O_RDWR | O_NOCTTY | O_CLOEXEC, unlock = 0;
	AUTO_CLOSE int master_fd = open("/dev/pts/ptmx", flags | O_NONBLOCK);
	if (master_fd < 0 || ioctl(master_fd, TIOCSPTLCK, &unlock) < 0)
		return error_set(err, errno, "cannot open a pty");
	AUTO_CLOSE int fd = ioctl(master_fd, TIOCGPTPEER, flags);
	if (fd < 0 || tcsetattr(fd, TCSANOW, &call->modes) < 0 ||
	    ioctl(fd, TIOCSWINSZ, &call->size) < 0 || ioctl(fd, TIOCSCTTY, 0) < 0)
		return error_set(err, errno, "cannot set up the pty");
	if (channel_send(channel_fd, &(struct message){ .kind = MESSAGE_TERMINAL },
			 &(struct packet_fds){ { master_fd }, 1 }, err) < 0)
		return -1;
	return fd_take(&fd);
}

/* Descriptors 0 to 2 are placeholders until now, so no source can be one of them. */
static int stdio_install(const struct call *call, int channel_fd, int *terminal_fd,
			 struct error *err)
{
	for (int i = 0; i < 3; i++) {
		if (call->stdio[i] == CALL_TERMINAL && *terminal_fd < 0 &&
		    (*terminal_fd = terminal_open(call, channel_fd, err)) < 0)
			return -1;
		AUTO_CLOSE int null_fd =
			call->stdio[i] == CALL_NULL ? open("/dev/null", O_RDWR | O_CLOEXEC) : -1;
		const int source = call->stdio[i] == CALL_TERMINAL ? *terminal_fd
				   : call->stdio[i] == CALL_NULL   ? null_fd
								   : call->stdio[i];
		if (source < 0 || dup2(source, i) < 0)
			return error_set(err, errno, "cannot set up descriptor %d", i);
	}
	return 0;
}

/* If init kept these, a pipe's other end would never see the command close it. */
static void stdio_release(const struct call *call)
{
	for (int i = 0; i < 3; i++) {
		close(i);
		if (call->stdio[i] >= 0 && (i < 2 || call->stdio[2] != call->stdio[1]))
			close(call->stdio[i]);
	}
}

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
		if (monitor->plan->policy->limits.file_size_bytes.value != UNLIMITED &&
		    process_shell_status(status) == 128 + SIGXFSZ)
			monitor->exited.hit_file_size = true;
		if (is_command) {
			monitor->exited.wait_status = status;
			monitor->has_ended = true;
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
 * Finding a call's processes in /proc takes descriptors and memory, and a job in a box can lower
 * its monitor's limits on both. The monitor then ends, and the box's init kills the processes.
 */
static void signal_tree(const struct monitor *monitor, int number)
{
	if (!monitor->is_in_box)
		kill(-1, number);
	else if (!has_two_free_descriptors(monitor->channel_fd) ||
		 process_signal_descendants(number) < 0)
		_exit(EXIT_REFUSED);
}

static void forward_signal(struct monitor *monitor, int number)
{
	if (number != SIGTERM && number != SIGHUP) {
		if (!monitor->has_ended && kill(-monitor->command.pid, number) < 0)
			kill(monitor->command.pid, number);
		return;
	}
	/* A stopped process has to run to handle the signal. */
	if (monitor->grace_deadline_us == CLOCK_NEVER)
		monitor->grace_deadline_us = clock_after_ms(
			clock_now_us(), monitor->plan->policy->limits.grace_ms.value);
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
	return notify_answer(monitor->command.listener_fd, monitor->plan,
			     monitor->has_write_monitor, &message.denial)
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
	uint64_t wake_us = monitor->deadline_us < monitor->grace_deadline_us
				   ? monitor->deadline_us
				   : monitor->grace_deadline_us;
	if (is_throttled || monitor->is_suspended)
		wake_us = clock_after_ms(now_us, is_throttled ? 1 : RESTOP_MS);
	if (monitor->is_suspended)
		signal_tree(monitor, SIGSTOP);

	struct pollfd fds[] = {
		{ monitor->children_fd, POLLIN, 0 },
		{ monitor->channel_fd, POLLIN, 0 },
		{ is_throttled ? -1 : monitor->command.listener_fd, POLLIN, 0 },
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
		fd_close(&monitor->command.listener_fd);
	return 0;
}

static bool is_over(struct monitor *monitor)
{
	/* After a cancel the whole tree has its grace, not only the command. */
	const uint64_t now_us = clock_now_us();
	if (monitor->has_ended &&
	    (monitor->grace_deadline_us == CLOCK_NEVER || !monitor->has_children))
		return true;
	monitor->exited.timed_out = now_us >= monitor->deadline_us;
	return monitor->exited.timed_out || monitor->exited.hit_file_size ||
	       monitor->is_abandoned || now_us >= monitor->grace_deadline_us;
}

/* Returns once none of it can run. In a box a fork can race with the kill, so that is repeated. */
static void kill_the_rest(struct monitor *monitor)
{
	while (monitor->has_children) {
		int status;
		pid_t pid;
		signal_tree(monitor, SIGKILL);
		const int flags = __WALL | (monitor->is_in_box ? WNOHANG : 0);
		while ((pid = waitpid(-1, &status, flags)) > 0)
			monitor->exited.leftovers += pid != monitor->command.pid &&
						     WIFSIGNALED(status) &&
						     WTERMSIG(status) == SIGKILL;
		monitor->has_children = pid == 0;
		if (monitor->has_children)
			usleep(REKILL_US);
	}
	rename_settle();
}

static void finish(struct monitor *monitor)
{
	const bool may_stay = monitor->is_in_box && !policy_is_flow(monitor->plan->policy) &&
			      monitor->has_ended && monitor->grace_deadline_us == CLOCK_NEVER &&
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
}

static int start(struct monitor *monitor, const struct call *call, struct error *err)
{
	/* The terminal stays open, or its master would see a hang-up whenever the jail closed it.
	 */
	int terminal_fd = -1;
	if (stdio_install(call, monitor->channel_fd, &terminal_fd, err) < 0)
		return error_in_step(err, "stdio");
	const uint64_t began_us = clock_now_us();
	if (command_start(monitor->plan, call, terminal_fd, &monitor->command, err) < 0)
		return error_in_step(err, "command");
	stdio_release(call);
	monitor->command.started.began_us = began_us;
	monitor->has_children = true;
	monitor->deadline_us = clock_after_ms(clock_now_us(), call->time_ms);

	const struct message started = { .kind = MESSAGE_STARTED,
					 .started = monitor->command.started };
	return channel_send(monitor->channel_fd, &started, NULL, err);
}

int call_watch_children(struct error *err)
{
	sigset_t children;
	sigemptyset(&children);
	sigaddset(&children, SIGCHLD);
	const int fd = signalfd(-1, &children, SFD_NONBLOCK | SFD_CLOEXEC);
	return fd < 0 ? error_set(err, errno, "cannot watch for the command's end") : fd;
}

int call_run(const struct plan *plan, const struct call *call, int channel_fd, int *listener_fd,
	     struct error *err)
{
	struct stopwatch watch = trace_start(plan->trace, "init");
	AUTO_CLOSE int children_fd = call_watch_children(err);
	if (children_fd < 0)
		return -1;

	struct monitor monitor = { .plan = plan,
				   .is_in_box = call->is_in_box,
				   .has_write_monitor = call->has_write_monitor,
				   .channel_fd = channel_fd,
				   .children_fd = children_fd,
				   .grace_deadline_us = CLOCK_NEVER };
	int result = start(&monitor, call, err);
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
	*listener_fd = monitor.command.listener_fd;
	trace_lap(&watch, "run");
	return channel_send(channel_fd,
			    &(struct message){ .kind = MESSAGE_EXITED, .exited = monitor.exited },
			    NULL, err);
}
