#include "sandbox/sandbox.h"

#include <fcntl.h>
#include <linux/sched.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/cores.h"
#include "base/process.h"
#include "sandbox/channel.h"
#include "sandbox/init.h"

static pid_t clone_init(int cgroup_fd)
{
	/* Init makes the network and cgroup namespaces itself. */
	const struct clone_args args = {
		.flags = CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS |
			 (cgroup_fd < 0 ? 0 : CLONE_INTO_CGROUP),
		.exit_signal = SIGCHLD,
		.cgroup = cgroup_fd < 0 ? 0 : (unsigned)cgroup_fd,
	};
	return (pid_t)syscall(SYS_clone3, &args, sizeof(args));
}

int jail_create(struct jail *jail, struct plan *plan, const struct call *call, int cgroup_fd,
		struct error *err)
{
	int ends[2];
	if (packet_pair(ends, err) < 0)
		return error_in_step(err, "channel");
	jail->channel_fd = ends[0];
	AUTO_CLOSE int init_end = ends[1];

	sigset_t all, before;
	sigfillset(&all);
	if (sigprocmask(SIG_SETMASK, &all, &before) < 0) {
		error_format(err, errno, "cannot block signals");
		return error_in_step(err, "namespaces");
	}
	const pid_t pid = clone_init(cgroup_fd);
	if (pid == 0)
		_exit(init_main(plan, call, init_end));
	const int code = errno;
	sigprocmask(SIG_SETMASK, &before, NULL);
	if (pid < 0) {
		error_format(err, code, "cannot make the jail's namespaces");
		return error_in_step(err, "namespaces");
	}
	jail->pid = pid;
	return 0;
}

int jail_release(const struct jail *jail, const struct plan *plan, struct error *err)
{
	if (overlay_claim(&plan->overlay, jail->pid, err) < 0)
		return error_in_step(err, "layers");

	/* If init has already failed, its own message says more than EPIPE would. */
	if (identity_map(&plan->identity, jail->pid, err) < 0 ||
	    (channel_send(jail->channel_fd, &(struct message){ .kind = MESSAGE_GO }, NULL, err) <
		     0 &&
	     err->code != EPIPE && err->code != ECONNRESET))
		return error_in_step(err, "id-maps");

	/* From here on a hung init must not hold up the supervisor. */
	if (fcntl(jail->channel_fd, F_SETFL, O_NONBLOCK) < 0) {
		error_format(err, errno, "cannot set up the channel");
		return error_in_step(err, "channel");
	}
	return 0;
}

int jail_destroy(struct jail *jail)
{
	int status = -1;
	if (jail->pid) {
		/* A pid namespace's init ends only after every other process in it. */
		kill(jail->pid, SIGKILL);
		shutdown(jail->channel_fd, SHUT_WR);
		status = process_reap(jail->pid);
	}
	jail->pid = 0;
	return status;
}

void jail_close(struct jail *jail)
{
	if (jail->pid && !process_may_leave_orphans())
		jail_destroy(jail);

	/* Closing wakes init to tear the namespaces down, which need not hold up our caller. */
	struct cores cores;
	const bool is_sent = jail->pid && cores_find(&cores) && cores.may_send &&
			     sched_setaffinity(jail->pid, sizeof(cores.others), &cores.others) == 0;
	fd_close(&jail->channel_fd);
	if (is_sent)
		sched_setaffinity(jail->pid, sizeof(cores.allowed), &cores.allowed);
}
