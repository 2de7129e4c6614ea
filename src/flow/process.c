/* The interpreter's processes: subshells, signals, and the end of the run. */
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/process.h"
#include "base/text.h"
#include "flow/shell.h"
#include "sandbox/channel.h"

static sigset_t held_signals(void)
{
	static const int numbers[] = { SIGTERM, SIGHUP, SIGINT, SIGQUIT, SIGUSR1, SIGUSR2 };
	sigset_t set;
	sigemptyset(&set);
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		sigaddset(&set, numbers[i]);
	return set;
}

/* Ends this process so that its parent sees that wait status. */
static _Noreturn void leave(int wait_status)
{
	if (WIFSIGNALED(wait_status)) {
		sigset_t one;
		sigemptyset(&one);
		sigaddset(&one, WTERMSIG(wait_status));
		signal(WTERMSIG(wait_status), SIG_DFL);
		kill(getpid(), WTERMSIG(wait_status));
		sigprocmask(SIG_UNBLOCK, &one, NULL);
	}
	_exit(process_shell_status(wait_status));
}

/*
 * A subshell ends the run by queueing the status to the first process. A command can send the same
 * signal to the process group, but cannot queue a value with it.
 */
static void on_end(int number, siginfo_t *info, void *context)
{
	(void)context;
	leave(info->si_code == SI_QUEUE ? info->si_value.sival_int : number);
}

int shell_open(struct shell *shell, struct error *err)
{
	const sigset_t held = held_signals();
	shell->top_pid = getpid();
	shell->shared = mmap(NULL, sizeof(*shell->shared), PROT_READ | PROT_WRITE,
			     MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	shell->signals_fd = signalfd(-1, &held, SFD_NONBLOCK | SFD_CLOEXEC);
	if (shell->shared == MAP_FAILED || shell->signals_fd < 0 ||
	    signal(SIGPIPE, SIG_IGN) == SIG_ERR ||
	    sigaction(SIGRTMIN,
		      &(struct sigaction){ .sa_sigaction = on_end, .sa_flags = SA_SIGINFO },
		      NULL) < 0)
		return error_set(err, errno, "cannot set up the interpreter");
	return 0;
}

void shell_end(const struct shell *shell, int wait_status)
{
	const bool is_first = !atomic_exchange(&shell->shared->has_ended, true);
	if (getpid() == shell->top_pid && !is_first)
		shell_exit_if_ended(shell);
	if (getpid() == shell->top_pid)
		leave(wait_status);
	if (is_first)
		sigqueue(shell->top_pid, SIGRTMIN, (union sigval){ .sival_int = wait_status });
	_exit(1);
}

void shell_exit_if_ended(const struct shell *shell)
{
	if (!shell->shared->has_ended)
		return;
	/* The first process waits for the signal that brings the status. */
	while (getpid() == shell->top_pid)
		pause();
	_exit(1);
}

void shell_stop(const struct shell *shell, const char *format, ...)
{
	AUTO_POOL struct pool pool = { 0 };
	char text[1024];
	va_list args;
	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	dprintf(STDERR_FILENO, "sbxrun: %s\n", text_escape(&pool, text));
	shell_end(shell, W_EXITCODE(1, 0));
}

void shell_fail(const struct shell *shell, struct error *err)
{
	error_in_step(err, "flow");
	channel_send(shell->monitor_fd, &(struct message){ .kind = MESSAGE_FAILED, .error = *err },
		     NULL, &(struct error){ 0 });
	shell_end(shell, W_EXITCODE(EXIT_REFUSED, 0));
}

static _Noreturn void fail_to(const struct shell *shell, const char *action)
{
	struct error err;
	error_format(&err, errno, "cannot %s", action);
	shell_fail(shell, &err);
}

void shell_hold_signals(bool holds)
{
	const sigset_t held = held_signals();
	sigprocmask(holds ? SIG_BLOCK : SIG_UNBLOCK, &held, NULL);
}

int shell_next_signal(const struct shell *shell)
{
	struct signalfd_siginfo info;
	return read(shell->signals_fd, &info, sizeof(info)) == sizeof(info) ? (int)info.ssi_signo
									    : 0;
}

pid_t shell_fork(const struct shell *shell)
{
	shell_hold_signals(true);
	const pid_t pid = fork();
	if (pid < 0)
		fail_to(shell, "start a subshell");
	if (pid == 0)
		shell_hold_signals(false);
	return pid;
}

void shell_pipe(const struct shell *shell, int ends[2])
{
	if (pipe2(ends, O_CLOEXEC) < 0)
		fail_to(shell, "make a pipe");
}

int shell_reap(const struct shell *shell, pid_t pid)
{
	const int status = process_reap(pid);
	if (status < 0)
		fail_to(shell, "wait for a subshell");
	/* Going on would let whoever sent the signal choose what is left out. */
	if (WIFSIGNALED(status))
		shell_end(shell, status);
	shell_exit_if_ended(shell);
	return WEXITSTATUS(status);
}

void shell_resume(const struct shell *shell)
{
	for (int number; (number = shell_next_signal(shell));)
		if (number == SIGTERM || number == SIGHUP)
			shell_end(shell, number);
	shell_hold_signals(false);
}

bool shell_write(const struct shell *shell, int fd, const void *data, size_t size)
{
	if (file_write_all(fd, data, size) == 0)
		return true;
	/* Tainted code can fill a disk, so a failed write must not become a status to test. */
	if (errno != EPIPE)
		shell_stop(shell, "cannot write a command's output: %s", strerror(errno));
	return false;
}
