#include "sandbox/sandbox.h"

#include <fcntl.h>
#include <linux/sched.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/cores.h"
#include "base/process.h"
#include "sandbox/ids.h"
#include "sandbox/init.h"
#include "sandbox/network.h"

static pid_t clone_init(const struct spec *spec, int cgroup_fd)
{
	/* The other two namespaces come later: those of the network and of the cgroup. */
	const struct clone_args args = {
		.flags = (spec->is_inner ? 0 : CLONE_NEWUSER) | CLONE_NEWNS | CLONE_NEWPID |
			 CLONE_NEWIPC | CLONE_NEWUTS | (cgroup_fd < 0 ? 0 : CLONE_INTO_CGROUP),
		.exit_signal = SIGCHLD,
		.cgroup = cgroup_fd < 0 ? 0 : (unsigned)cgroup_fd,
	};
	return (pid_t)syscall(SYS_clone3, &args, sizeof(args));
}

int sandbox_create(struct sandbox *sandbox, const struct spec *spec, const struct hooks *hooks,
		   const struct call *call, int cgroup_fd, struct error *err)
{
	int ends[2];
	if (packet_pair(ends, err) < 0)
		return error_in_step(err, "channel");
	sandbox->channel_fd = ends[0];
	AUTO_CLOSE int init_end = ends[1];

	/* Init is a copy of this process, and must never run one of its signal handlers. */
	sigset_t all, before;
	sigfillset(&all);
	if (sigprocmask(SIG_SETMASK, &all, &before) < 0) {
		error_format(err, errno, "cannot block signals");
		return error_in_step(err, "namespaces");
	}
	const pid_t pid = clone_init(spec, cgroup_fd);
	if (pid == 0)
		_exit(init_main(spec, hooks, call, init_end));
	const int code = errno;
	sigprocmask(SIG_SETMASK, &before, NULL);
	if (pid < 0) {
		error_format(err, code, "cannot make the jail's namespaces");
		return error_in_step(err, "namespaces");
	}
	sandbox->pid = pid;
	return 0;
}

int sandbox_release(const struct sandbox *sandbox, const struct spec *spec, struct error *err)
{
	/* Init is to mount while this process makes the network. */
	cores_send_away(sandbox->pid);
	/* It is opened first, since an init that changes its ids closes its part of /proc. */
	AUTO_CLOSE int user_fd =
		spec->is_inner ? -1 : process_open_namespace(sandbox->pid, "user", err);
	if ((!spec->is_inner && (user_fd < 0 || ids_map(&spec->ids, sandbox->pid, err) < 0)) ||
	    channel_send_go(sandbox->channel_fd, NULL, err) < 0)
		return error_in_step(err, "id-maps");

	struct packet_fds network = { .count = 0 };
	const bool is_sent = network_create(spec, user_fd, &network, err) == 0 &&
			     channel_send_go(sandbox->channel_fd, &network, err) == 0;
	packet_close_fds(&network);
	if (!is_sent)
		return error_in_step(err, "network");
	/* From here on, an init that hangs must not hold up the supervisor. */
	if (fcntl(sandbox->channel_fd, F_SETFL, O_NONBLOCK) < 0) {
		error_format(err, errno, "cannot set up the channel");
		return error_in_step(err, "channel");
	}
	return 0;
}

int sandbox_destroy(struct sandbox *sandbox)
{
	int status = -1;
	if (sandbox->pid) {
		/* The init of a pid namespace ends only after every other process in it. */
		kill(sandbox->pid, SIGKILL);
		shutdown(sandbox->channel_fd, SHUT_WR);
		status = process_reap(sandbox->pid);
	}
	sandbox->pid = 0;
	return status;
}

void sandbox_close(struct sandbox *sandbox)
{
	if (sandbox->pid && !process_may_leave_orphans())
		sandbox_destroy(sandbox);

	/* Closing the channel wakes init to tear the namespaces down. Let another core do that. */
	fd_close(&sandbox->channel_fd);
	if (sandbox->pid)
		cores_send_away(sandbox->pid);
}
