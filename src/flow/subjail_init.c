#include "flow/subjail_init.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <sched.h>

#include "base/cleanup.h"
#include "base/process.h"
#include "flow/subjail_view.h"
#include "policy/net.h"
#include "sandbox/channel.h"
#include "sandbox/network.h"
#include "sandbox/privs.h"
#include "sandbox/procfs.h"
#include "sandbox/programs.h"

struct builder {
	const struct subjail *subjail;
	const struct plan *plan;
	int channel_fd, sys_fd;
	mode_t umask;
	struct network network;
	struct landlock landlock;
};

static bool has_files(const struct builder *builder)
{
	return builder->subjail->view == SUBJAIL_FILES;
}

static int network_begin(struct builder *builder, struct error *err)
{
	(void)err;
	network_start(&builder->network, builder->plan->policy);
	return 0;
}

/* In a session of its own, no other command can signal it, and it cannot read the terminal. */
static int session_leave(struct builder *builder, struct error *err)
{
	return !has_files(builder) && setsid() < 0 ? error_set(err, errno, "cannot start a session")
						   : 0;
}

static int view_enter(struct builder *builder, struct error *err)
{
	builder->umask = umask(0);
	if (!has_files(builder))
		return subjail_view_enter(builder->subjail, err);
	return unshare(CLONE_NEWNS) < 0 ? error_set(err, errno, "cannot make a mount namespace")
					: 0;
}

static int allow_zones(const struct builder *builder, struct error *err)
{
	const enum subjail_view view = builder->subjail->view;
	const enum zone_kind open_kind = view == SUBJAIL_FILES ? ZONE_SCRATCH : ZONE_PROTECTED;
	VECTOR_EACH(zone, &builder->plan->zones.list) {
		const struct entry *const holder = view_find(&builder->plan->view, zone->target);
		const struct entry entry = { .kind = holder ? holder->kind : ENTRY_HOST,
					     .writable = view != SUBJAIL_CLEAN &&
							 zone->kind == open_kind &&
							 zone->is_writable,
					     .info.st_mode = zone->is_dir ? S_IFDIR : S_IFREG };
		if (zone->fd >= 0 && (entry.writable || entry.kind == ENTRY_DEVICE) &&
		    landlock_allow_entry(&builder->landlock, &entry, zone->fd, err) < 0)
			return -1;
	}
	return 0;
}

static int landlock_prepare(struct builder *builder, struct error *err)
{
	const struct plan *const plan = builder->plan;
	AUTO_CLOSE int root_fd = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
	AUTO_CLOSE int dev_fd = open("/dev", O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (landlock_begin(&builder->landlock, plan->landlock_abi, plan->policy->exec.restricted,
			   err) < 0 ||
	    landlock_allow_root(&builder->landlock, root_fd, err) < 0 ||
	    landlock_allow_special(&builder->landlock, dev_fd, err) < 0)
		return -1;
	return allow_zones(builder, err);
}

/* The new /proc covers the one of the run's jail, which shows the interpreter. */
static int kernel_mount(struct builder *builder, struct error *err)
{
	AUTO_CLOSE int cwd_fd = open(".", O_PATH | O_DIRECTORY | O_CLOEXEC);
	AUTO_CLOSE int root_fd = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
	AUTO_CLOSE int store_fd = open(ZONES_STORE, O_PATH | O_DIRECTORY | O_CLOEXEC);
	AUTO_CLOSE int proc_fd = procfs_create(err);
	if (proc_fd < 0)
		return -1;
	builder->sys_fd = openat(proc_fd, "sys", O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct mounts mounts = {
		builder->plan, &builder->landlock, ZONES_STORE, store_fd, root_fd, -1, 0
	};
	if (procfs_attach(&mounts, proc_fd, err) < 0 || mounts_allow_queues(&mounts, err) < 0 ||
	    (!has_files(builder) && mounts_add_terminals(&mounts, err) < 0))
		return -1;
	return fchdir(cwd_fd) < 0 ? error_set(err, errno, "cannot enter the current folder") : 0;
}

static int private_mount(struct builder *builder, struct error *err)
{
	AUTO_CLOSE int fd = has_files(builder) ? -1 : subjail_view_finish(builder->subjail, err);
	umask(builder->umask);
	if (fd < 0)
		return has_files(builder) ? 0 : -1;
	return landlock_allow_entry(&builder->landlock, &(struct entry){ .kind = ENTRY_SCRATCH },
				    fd, err);
}

static int network_enter(struct builder *builder, struct error *err)
{
	return network_join(&builder->network, builder->sys_fd, err);
}

static int network_share(struct builder *builder, struct error *err)
{
	struct packet_fds fds = { { [SUBJAIL_FD_NETWORK] = builder->network.namespace_fd }, 1 };
	if (!builder->subjail->has_gate) {
		const struct sockaddr_in place = { .sin_family = AF_INET,
						   .sin_port = htons(NET_RESOLVER_PORT),
						   .sin_addr.s_addr =
							   inet_addr(NET_RESOLVER_ADDRESS) };
		const int fd = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
		if (fd < 0 || bind(fd, (const struct sockaddr *)&place, sizeof(place)) < 0)
			return error_set(err, errno, "cannot listen for look-ups");
		fds.fds[fds.count++] = fd;
		if ((fds.fds[fds.count++] = open("/proc/net/snmp", O_RDONLY | O_CLOEXEC)) < 0)
			return error_set(err, errno, "cannot open /proc/net/snmp");
	}
	return channel_send(builder->channel_fd, &(struct message){ .kind = MESSAGE_READY }, &fds,
			    err);
}

static int capabilities_drop(struct builder *builder, struct error *err)
{
	(void)builder;
	return privs_drop(err);
}

/* The folder need not exist without scratch, which a symlink may have led to. */
static int workdir_enter(struct builder *builder, struct error *err)
{
	if (has_files(builder) || (builder->subjail->dir && chdir(builder->subjail->dir) == 0))
		return 0;
	return chdir("/") < 0 ? error_set(err, errno, "cannot enter /") : 0;
}

static int landlock_enter(struct builder *builder, struct error *err)
{
	struct stat info;
	const int input_fd = builder->subjail->call.stdio[STDIN_FILENO];
	/* It fails for a file that no folder holds, such as a here-document, which needs no rule.
	 */
	if (input_fd >= 0 && fstat(input_fd, &info) == 0 && S_ISREG(info.st_mode))
		landlock_allow_read(&builder->landlock, input_fd, err);
	if (programs_allow(&builder->landlock, builder->plan, true, false, err) < 0)
		return -1;
	return landlock_enforce(&builder->landlock, err);
}

static int descriptors_close(struct builder *builder, struct error *err)
{
	const struct subjail *const subjail = builder->subjail;
	int keep[] = { builder->channel_fd, subjail->extra_fd, subjail->call.stdio[0],
		       subjail->call.stdio[1], subjail->call.stdio[2] };
	if (process_close_others(keep, ARRAY_SIZE(keep)) < 0 ||
	    process_reserve_stdio(builder->channel_fd) < 0 ||
	    (subjail->extra_fd >= 0 && dup2(subjail->extra_fd, 3) < 0))
		return error_set(err, errno, "cannot close the interpreter's descriptors");
	return 0;
}

static int gate_await(struct builder *builder, struct error *err)
{
	return builder->subjail->has_gate ? channel_await_go(builder->channel_fd, err) : 0;
}

static const struct step {
	const char *name;
	int (*run)(struct builder *builder, struct error *err);
} steps[] = {
	{ "session", session_leave },
	/* Before the thread, which would share the current folder and the root. */
	{ "view", view_enter },
	{ "network-start", network_begin },
	{ "rules", landlock_prepare },
	{ "proc-and-pts", kernel_mount },
	/* After "proc-and-pts", which takes its masks from the store. */
	{ "private", private_mount },
	{ "network", network_enter },
	{ "watch", network_share },
	{ "capabilities", capabilities_drop },
	{ "workdir", workdir_enter },
	{ "landlock", landlock_enter },
	/* Among them are handles on scratch and on the protected paths. */
	{ "descriptors", descriptors_close },
	{ "gate", gate_await },
};

int subjail_init_main(const struct subjail *subjail, int channel_fd)
{
	struct builder builder = { .subjail = subjail,
				   .plan = subjail->plan,
				   .channel_fd = channel_fd };
	struct message failed = { .kind = MESSAGE_FAILED };
	struct error lost;
	int listener_fd, result = 0;
	for (size_t i = 0; result == 0 && i < ARRAY_SIZE(steps); i++)
		if (steps[i].run(&builder, &failed.error) < 0)
			result = error_in_step(&failed.error, steps[i].name);
	if (result == 0 &&
	    call_run(subjail->plan, &subjail->call, channel_fd, &listener_fd, &failed.error) == 0)
		return 0;
	channel_send(channel_fd, &failed, NULL, &lost);
	return EXIT_REFUSED;
}
