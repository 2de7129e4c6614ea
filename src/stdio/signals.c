#include "stdio/signals.h"

#include <sys/signalfd.h>

#include "base/cleanup.h"
#include "base/process.h"

enum {
	INTERRUPT_SIGNAL = SIGURG,
	INTERRUPT_NS = 10 * 1000 * 1000
};

#define HANDLED SIGTERM, SIGHUP, SIGINT, SIGQUIT, SIGUSR1, SIGUSR2, SIGTSTP, SIGCONT, SIGWINCH
/* These would kill the supervisor, so they are taken as a request to end the run. */
#define FATAL SIGALRM, SIGVTALRM, SIGPROF, SIGXCPU, SIGPWR, SIGIO

static void interrupt(int number)
{
	(void)number;
}

void signals_ignore_write_errors(void)
{
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
}

int signals_open(struct signals *signals, struct error *err)
{
	sigset_t set = SIGNAL_SET(HANDLED, FATAL);
	signals->fd = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);

	/* Using the terminal from the background must not stop the supervisor. */
	sigaddset(&set, SIGTTIN);
	sigaddset(&set, SIGTTOU);
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = INTERRUPT_SIGNAL };
	/* With SIGCHLD ignored, the kernel would reap children before they can be waited for. */
	if (signals->fd < 0 || sigprocmask(SIG_SETMASK, &set, NULL) < 0 ||
	    signal(SIGCHLD, SIG_DFL) == SIG_ERR ||
	    sigaction(INTERRUPT_SIGNAL, &(struct sigaction){ .sa_handler = interrupt }, NULL) < 0 ||
	    timer_create(CLOCK_MONOTONIC, &event, &signals->timer) < 0)
		return error_set(err, errno, "cannot take over the signals");
	return 0;
}

int signals_next(const struct signals *signals, bool *from_terminal)
{
	const sigset_t fatal = SIGNAL_SET(FATAL);
	struct signalfd_siginfo info;
	while (read(signals->fd, &info, sizeof(info)) == sizeof(info)) {
		const int number = (int)info.ssi_signo;
		*from_terminal = info.ssi_code == SI_KERNEL;
		/* What the caller ignores, as nohup and & do, counts from kill, but for HUP. */
		const bool is_key = *from_terminal &&
				    (number == SIGINT || number == SIGQUIT || number == SIGTSTP);
		struct sigaction action;
		if ((is_key || number == SIGHUP) && sigaction(number, NULL, &action) == 0 &&
		    action.sa_handler == SIG_IGN)
			continue;
		return sigismember(&fatal, number) ? SIGTERM : number;
	}
	return 0;
}

void signals_interrupt(const struct signals *signals, bool on)
{
	const struct timespec period = { .tv_nsec = on ? INTERRUPT_NS : 0 };
	const int saved = errno;
	timer_settime(signals->timer, 0, &(struct itimerspec){ period, period }, NULL);
	errno = saved;
}

void signals_raise(int number, bool whole_group)
{
	const sigset_t one = SIGNAL_SET(number);
	kill(whole_group ? 0 : getpid(), number);
	sigprocmask(SIG_UNBLOCK, &one, NULL);
	sigprocmask(SIG_BLOCK, &one, NULL);
}
