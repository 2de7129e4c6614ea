#include "sandbox/init.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/process.h"
#include "box/serve.h"
#include "plan/system.h"
#include "sandbox/channel.h"
#include "sandbox/network.h"
#include "sandbox/privs.h"
#include "sandbox/procfs.h"
#include "sandbox/programs.h"

struct init {
	struct plan *plan;
	const struct call *call;
	int channel_fd;
	int proc_fd, sys_fd;
	mode_t umask;
	struct network network;
	struct landlock landlock;
	struct mounts mounts;
};

static int descriptors_close(struct init *init, struct error *err)
{
	const struct entries *const entries = &init->plan->view.entries;
	AUTO_POOL struct pool pool = { 0 };
	int *const keep = pool_alloc(&pool, (entries->count + 6) * sizeof(*keep));
	size_t count = 0;
	keep[count++] = init->channel_fd;
	keep[count++] = init->plan->gate_broker_fd;
	keep[count++] = init->plan->git_filters.socket_fd;
	for (int i = 0; init->call && i < 3; i++)
		keep[count++] = init->call->stdio[i];
	VECTOR_EACH(entry, entries)
		keep[count++] = entry->tree_fd;
	if (process_close_others(keep, count) < 0)
		return error_set(err, errno, "cannot close the caller's descriptors");
	if (process_reserve_stdio(init->channel_fd) < 0)
		return error_set(err, errno, "cannot reserve descriptors 0 to 2");
	return 0;
}

static int network_begin(struct init *init, struct error *err)
{
	(void)err;
	init->network.trace = init->plan->trace;
	network_start(&init->network, init->plan->policy);
	return 0;
}

static int session_leave(struct init *init, struct error *err)
{
	(void)init;
	if (setsid() < 0)
		return error_set(err, errno, "cannot leave the caller's session");
	if (sethostname(SYSTEM_HOST_NAME, strlen(SYSTEM_HOST_NAME)) < 0 || setdomainname("", 0) < 0)
		return error_set(err, errno, "cannot set the host name");
	return 0;
}

static int identity_take(struct init *init, struct error *err)
{
	return channel_await_go(init->channel_fd, err) < 0
		       ? -1
		       : identity_assume(&init->plan->identity, err);
}

static int cgroup_hide(struct init *init, struct error *err)
{
	(void)init;
	return unshare(CLONE_NEWCGROUP) < 0
		       ? error_set(err, errno, "cannot make a cgroup namespace")
		       : 0;
}

static int proc_create(struct init *init, struct error *err)
{
	init->proc_fd = procfs_create(err);
	if (init->proc_fd < 0)
		return -1;
	/* Opened before /proc/sys is covered with a read-only copy. */
	init->sys_fd = openat(init->proc_fd, "sys", O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (init->sys_fd < 0)
		return error_set(err, errno, "cannot open /proc/sys");
	return file_write_control(init->sys_fd, "user/max_user_namespaces", "0", err);
}

static int root_create(struct init *init, struct error *err)
{
	init->umask = umask(0);
	init->mounts = (struct mounts){ .plan = init->plan,
					.landlock = &init->landlock,
					.stage = MOUNTS_STAGE,
					.overlay_fd = -1 };
	if (landlock_begin(&init->landlock, init->plan->landlock_abi,
			   init->plan->policy->exec.restricted, err) < 0)
		return -1;
	return mounts_begin(&init->mounts, err);
}

static int view_mount(struct init *init, struct error *err)
{
	return mounts_add_entries(&init->mounts, err);
}

static int drivers_open(struct init *init, struct error *err)
{
	return drivers_listen(&init->plan->git_filters, init->mounts.root_fd, err);
}

static int guards_mount(struct init *init, struct error *err)
{
	return mounts_add_guards(&init->mounts, err);
}

static int zones_hold(struct init *init, struct error *err)
{
	return policy_is_flow(init->plan->policy)
		       ? zones_mount(&init->plan->zones, init->mounts.root_fd, err)
		       : 0;
}

static int kernel_mount(struct init *init, struct error *err)
{
	AUTO_CLOSE int proc_fd = fd_take(&init->proc_fd);
	if (procfs_attach(&init->mounts, proc_fd, err) < 0 ||
	    mounts_allow_queues(&init->mounts, err) < 0)
		return -1;
	return mounts_add_terminals(&init->mounts, err);
}

static int root_enter(struct init *init, struct error *err)
{
	umask(init->umask);
	return mounts_enter(&init->mounts, err);
}

static int network_enter(struct init *init, struct error *err)
{
	AUTO_CLOSE int sys_fd = fd_take(&init->sys_fd);
	return network_join(&init->network, sys_fd, err);
}

static int capabilities_drop(struct init *init, struct error *err)
{
	if (!policy_is_flow(init->plan->policy))
		return privs_drop(err);
	/* Subjails are made with them, and drop them. No program is ever run outside one. */
	if (privs_use(false) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
		return error_set(err, errno, "cannot set the capabilities aside");
	return 0;
}

static int workdir_enter(struct init *init, struct error *err)
{
	const char *const dir = init->plan->view.task_target;
	return chdir(dir) < 0 ? error_set(err, errno, "cannot enter %s", dir) : 0;
}

static int landlock_enter(struct init *init, struct error *err)
{
	if (init->call && init->call->stdin_is_file &&
	    landlock_allow_read(&init->landlock, init->call->stdio[0], err) < 0)
		return -1;
	if (programs_allow(&init->landlock, init->plan,
			   !init->call || init->call->style != CALL_NO_SHELL, true, err) < 0)
		return -1;
	/* Landlock forbids mounting. Each subjail has a domain of its own instead. */
	if (policy_is_flow(init->plan->policy))
		fd_close(&init->landlock.ruleset_fd);
	return landlock_enforce(&init->landlock, err);
}

static int watch_share(struct init *init, struct error *err)
{
	AUTO_CLOSE int root_fd = fd_take(&init->mounts.root_fd);
	AUTO_CLOSE int network_fd = fd_take(&init->network.namespace_fd);
	AUTO_CLOSE int mounts_fd = open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC);
	AUTO_CLOSE int segments_fd = open("/proc/sysvipc/shm", O_RDONLY | O_CLOEXEC);
	if (segments_fd < 0 && errno == ENOENT)
		segments_fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
	if (mounts_fd < 0 || segments_fd < 0)
		return error_set(err, errno, "cannot open the jail's tables in /proc");
	const struct packet_fds fds = { { [READY_ROOT] = root_fd,
					  [READY_MOUNTS] = mounts_fd,
					  [READY_SEGMENTS] = segments_fd,
					  [READY_NETWORK] = network_fd },
					READY_FD_COUNT };
	return channel_send(init->channel_fd, &(struct message){ .kind = MESSAGE_READY }, &fds,
			    err);
}

static int gate_await(struct init *init, struct error *err)
{
	return policy_needs_gate(init->plan->policy) && !policy_is_flow(init->plan->policy)
		       ? channel_await_go(init->channel_fd, err)
		       : 0;
}

static int memory_protect(struct init *init, struct error *err)
{
	(void)init;
	privs_forget_caller();
	return privs_forbid_tracing(err);
}

static int lifetime_bind(struct init *init, struct error *err)
{
	/* A supervisor that died before this sent no signal, but its end of the channel is shut. */
	struct pollfd channel = { .fd = init->channel_fd };
	if (prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0 || poll(&channel, 1, 0) < 0)
		return error_set(err, errno, "cannot tie the jail to its supervisor");
	return channel.revents ? error_set(err, 0, "the supervisor is gone") : 0;
}

static const struct step {
	const char *name;
	int (*run)(struct init *init, struct error *err);
} steps[] = {
	/* Before there is a second thread to open any. */
	{ "descriptors", descriptors_close },
	/* Early: it runs beside everything down to "network". */
	{ "network-start", network_begin },
	{ "session", session_leave },
	/* Files can be made only by an id that the namespace maps. */
	{ "identity", identity_take },
	/* After "identity", which waits until init is in its final cgroup. */
	{ "cgroup-namespace", cgroup_hide },
	/* The kernel allows a new /proc only while an unmasked one is in view. */
	{ "proc", proc_create },
	{ "root", root_create },
	{ "view", view_mount },
	{ "git-filters", drivers_open },
	{ "guards", guards_mount },
	{ "zones", zones_hold },
	{ "proc-and-pts", kernel_mount },
	{ "pivot", root_enter },
	/* Init joins too, or /proc/1/net would show the host's connections. */
	{ "network", network_enter },
	{ "capabilities", capabilities_drop },
	/* With only the command's rights. */
	{ "workdir", workdir_enter },
	{ "landlock", landlock_enter },
	{ "watch", watch_share },
	{ "gate", gate_await },
	/* Last but one: a change of credentials would undo both. */
	{ "privacy", memory_protect },
	{ "lifetime", lifetime_bind },
};

static int build(struct init *init, struct error *err)
{
	struct stopwatch watch = trace_start(init->plan->trace, "init");
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
		if (steps[i].run(init, err) < 0)
			return error_in_step(err, steps[i].name);
		trace_lap(&watch, steps[i].name);
	}
	return 0;
}

int init_main(struct plan *plan, const struct call *call, int channel_fd)
{
	struct init init = { .plan = plan, .call = call, .channel_fd = channel_fd };
	struct message message = { .kind = MESSAGE_FAILED };
	struct error lost;
	int listener_fd;
	if (build(&init, &message.error) < 0 ||
	    (call ? call_run(plan, call, channel_fd, &listener_fd, &message.error)
		  : serve_calls(plan, channel_fd, init.mounts.overlay_fd, &message.error)) < 0) {
		error_in_step(&message.error, "init");
		channel_send(channel_fd, &message, NULL, &lost);
		return EXIT_REFUSED;
	}

	/* Whoever lets go of the namespaces last pays for their teardown: let that be init. */
	while (call && channel_receive(channel_fd, &message, NULL, &lost) > 0)
		;
	return 0;
}
