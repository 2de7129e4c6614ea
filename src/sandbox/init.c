#include "sandbox/init.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/path.h"
#include "base/process.h"
#include "sandbox/ids.h"
#include "sandbox/masks.h"
#include "sandbox/monitor.h"
#include "sandbox/mounts.h"
#include "sandbox/network.h"
#include "sandbox/privs.h"
#include "sandbox/procfs.h"

struct init {
	struct pool pool;
	const struct spec *spec;
	const struct hooks *hooks;
	const struct call *call;
	int channel_fd;
	int proc_fd, sys_fd, cwd_fd;
	mode_t umask;
	struct landlock landlock;
	struct stage stage;
	struct packet_fds ready;
};

/* A descriptor of the caller's would be a way past every wall. */
static int descriptors_close(struct init *init, struct error *err)
{
	struct fd_list keep = mounts_list_fds(&init->pool, init->spec);
	VECTOR_PUSH(&init->pool, &keep, init->channel_fd);
	VECTOR_APPEND(&init->pool, &keep, &init->spec->kept_fds);
	for (int i = 0; init->call && i < 3; i++)
		VECTOR_PUSH(&init->pool, &keep, init->call->stdio[i]);
	if (init->call && init->call->extra_fd > 3)
		VECTOR_PUSH(&init->pool, &keep, init->call->extra_fd);
	if (init->call)
		VECTOR_APPEND(&init->pool, &keep, &init->call->passed_fds);
	if (process_close_others(keep.items, keep.count) < 0)
		return error_set(err, errno, "cannot close the caller's descriptors");
	if (process_reserve_stdio(init->channel_fd) < 0)
		return error_set(err, errno, "cannot reserve descriptors 0 to 2");
	return 0;
}

static bool keeps_session(const struct init *init)
{
	return init->call && init->call->keeps_group;
}

/* In a session of its own, the jail can neither signal the caller's group nor read its terminal. */
static int session_leave(struct init *init, struct error *err)
{
	const char *const name = init->spec->host_name;
	if (!keeps_session(init) && setsid() < 0)
		return error_set(err, errno, "cannot leave the caller's session");
	if (sethostname(name, strlen(name)) < 0 || setdomainname("", 0) < 0)
		return error_set(err, errno, "cannot set the host name");
	return 0;
}

static int identity_take(struct init *init, struct error *err)
{
	if (channel_await_go(init->channel_fd, NULL, err) < 0)
		return -1;
	return init->spec->is_inner ? 0 : ids_assume(&init->spec->ids, err);
}

static int cgroup_hide(struct init *init, struct error *err)
{
	(void)init;
	if (unshare(CLONE_NEWCGROUP) < 0)
		return error_set(err, errno, "cannot make a cgroup namespace");
	return 0;
}

static int proc_create(struct init *init, struct error *err)
{
	init->proc_fd = procfs_create(err);
	if (init->proc_fd < 0)
		return -1;
	/* This stays writable after /proc/sys is covered with a read-only copy. */
	init->sys_fd = openat(init->proc_fd, "sys", O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (init->sys_fd < 0)
		return error_set(err, errno, "cannot open /proc/sys");
	return 0;
}

static int user_namespaces_forbid(struct init *init, struct error *err)
{
	const struct spec *const spec = init->spec;
	/* With hooks.open_user it is each command's own namespace that forbids further ones. */
	if (spec->quotas_fd &&
	    (*spec->quotas_fd = path_open_exact(init->sys_fd, "user", O_PATH)) < 0)
		return error_set(err, errno, "cannot open /proc/sys/user");
	const char *const quota = ids_zero_quota(spec->allows_user_namespaces || spec->quotas_fd);
	return file_write_control(init->sys_fd, path_join(&init->pool, "user", quota), "0", err);
}

static int root_create(struct init *init, struct error *err)
{
	const struct spec *const spec = init->spec;
	init->umask = umask(0);
	/* The steps that mount change the current folder. */
	if (!spec->workdir && (init->cwd_fd = open(".", O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0)
		return error_set(err, errno, "cannot open the current folder");
	if (landlock_begin(&init->landlock, spec, err) < 0 ||
	    stage_create(&init->stage, spec, err) < 0)
		return -1;
	return mounts_create_root(&init->stage, spec, &init->landlock, err);
}

static int view_mount(struct init *init, struct error *err)
{
	return mounts_add_all(&init->stage, init->spec, &init->landlock, err);
}

static int masks_mount(struct init *init, struct error *err)
{
	/* With the host's uid 0, the job could change kernel settings through such a /proc. */
	if (init->spec->allows_user_namespaces && init->spec->ids.host_uid != 0 &&
	    procfs_allow_new(&init->stage, err) < 0)
		return -1;
	return masks_add_all(&init->stage, init->spec, err);
}

static int kernel_mount(struct init *init, struct error *err)
{
	AUTO_CLOSE int proc_fd = fd_take(&init->proc_fd);
	if (procfs_attach(&init->stage, proc_fd, init->spec->ids.host_uid == 0, err) < 0 ||
	    landlock_allow(&init->landlock, proc_fd, RIGHTS_WRITE_FILES, err) < 0 ||
	    mounts_allow_queues(&init->stage, &init->landlock, err) < 0)
		return -1;
	/* A session's terminal is in the /dev/pts that is there already. */
	return keeps_session(init) ? 0 : mounts_add_terminals(&init->stage, err);
}

static int root_enter(struct init *init, struct error *err)
{
	umask(init->umask);
	fd_close(&init->stage.fd);
	return init->spec->is_inner ? 0 : mounts_enter_root(&init->stage, init->spec, err);
}

static int network_enter(struct init *init, struct error *err)
{
	AUTO_CLOSE int sys_fd = fd_take(&init->sys_fd);
	return network_join(init->channel_fd, sys_fd, init->ready.fds, err);
}

static int hook_run(struct init *init, struct error *err)
{
	const struct hooks *const hooks = init->hooks;
	struct packet_fds *const ready = &init->ready;
	ready->count = READY_EXTRA;
	if (init->stage.overlay_fd >= 0)
		ready->fds[ready->count++] = fd_take(&init->stage.overlay_fd);
	return hooks->prepare ? hooks->prepare(hooks->context, init->stage.root_fd, ready, err) : 0;
}

static int watch_open(struct init *init, struct error *err)
{
	int *const fds = init->ready.fds;
	fds[READY_ROOT] = fd_take(&init->stage.root_fd);
	fds[READY_MOUNTS] = open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC);
	fds[READY_SEGMENTS] = open("/proc/sysvipc/shm", O_RDONLY | O_CLOEXEC);
	if (fds[READY_SEGMENTS] < 0 && errno == ENOENT)
		fds[READY_SEGMENTS] = open("/dev/null", O_RDONLY | O_CLOEXEC);
	if (fds[READY_MOUNTS] < 0 || fds[READY_SEGMENTS] < 0)
		return error_set(err, errno, "cannot open the jail's tables in /proc");
	return 0;
}

static int capabilities_drop(struct init *init, struct error *err)
{
	return init->hooks->interpret ? privs_set_aside(err) : privs_drop(false, err);
}

static int workdir_enter(struct init *init, struct error *err)
{
	const struct spec *const spec = init->spec;
	AUTO_CLOSE int cwd_fd = fd_take(&init->cwd_fd);
	if (!spec->workdir)
		return fchdir(cwd_fd) < 0 ? error_set(err, errno, "cannot enter the current folder")
					  : 0;
	/* The mounts of an inner jail may have covered the folder. */
	if (chdir(spec->workdir) < 0 && (!spec->is_inner || chdir("/") < 0))
		return error_set(err, errno, "cannot enter %s", spec->workdir);
	return spec->start_dir ? path_enter_start(spec->start_dir, err) : 0;
}

static int landlock_enter(struct init *init, struct error *err)
{
	const struct call *const call = init->call;
	struct landlock *const landlock = &init->landlock;
	if ((call && call->stdin_is_file &&
	     landlock_allow_stdin(landlock, call->stdio[0], err) < 0) ||
	    landlock_allow_programs(landlock, init->spec, !call || call->style != CALL_NO_SHELL,
				    err) < 0)
		return -1;
	/* Landlock forbids mounting, so an interpreter could make no inner jail under it. */
	if (init->hooks->interpret) {
		fd_close(&landlock->ruleset_fd);
		return 0;
	}
	return landlock_enforce(landlock, err);
}

/*
 * This is for an init whose children run hooks. One that starts the command itself gets the
 * monitor's much narrower filter instead (monitor.c).
 */
static int filter_for_hooks(struct init *init, struct error *err)
{
	if (!init->hooks->serve && !init->hooks->interpret)
		return 0;
	const struct filter filter = filter_for_init(&init->pool, &init->spec->syscalls);
	return filter_load(&filter, err);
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

static int ready_send(struct init *init, struct error *err)
{
	const struct message ready = { .kind = MESSAGE_READY };
	if (channel_send(init->channel_fd, &ready, &init->ready, err) < 0)
		return -1;
	packet_close_fds(&init->ready);
	return init->spec->waits_for_go ? channel_await_go(init->channel_fd, NULL, err) : 0;
}

/* If a step fails, its name is in the error and the command never starts. */
static const struct step {
	const char *name;
	int (*run)(struct init *init, struct error *err);
} steps[] = {
	{ "descriptors", descriptors_close },
	{ "session", session_leave },
	/* Before any mount: only an id that the namespace maps can make files. */
	{ "identity", identity_take },
	/* After "identity", which waits until the supervisor has put init in its cgroup. */
	{ "cgroup-namespace", cgroup_hide },
	/* The kernel allows a new /proc only while an unmasked one is in view. */
	{ "proc", proc_create },
	{ "no-user-namespaces", user_namespaces_forbid },
	{ "root", root_create },
	{ "view", view_mount },
	{ "masks", masks_mount },
	{ "proc-and-pts", kernel_mount },
	/* From here on, the host's files are out of reach. */
	{ "pivot", root_enter },
	/* Late, since the supervisor makes the namespace beside the steps above. */
	{ "network", network_enter },
	{ "prepare", hook_run },
	/* After the last mount: the supervisor stops a jail whose mounts change from here on. */
	{ "watch", watch_open },
	{ "capabilities", capabilities_drop },
	/* After "capabilities", so that it succeeds only where the command could go itself. */
	{ "workdir", workdir_enter },
	/* The kernel takes these two only with no_new_privs, which "capabilities" has set. */
	{ "landlock", landlock_enter },
	{ "seccomp", filter_for_hooks },
	/* Late, because a change of credentials would undo these two. */
	{ "privacy", memory_protect },
	{ "lifetime", lifetime_bind },
	{ "ready", ready_send },
};

static int build_walls(struct init *init, struct error *err)
{
	struct stopwatch watch = trace_start(init->spec->trace, "init");
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
		if (steps[i].run(init, err) < 0)
			return error_in_step(err, steps[i].name);
		trace_lap(&watch, steps[i].name);
	}
	return 0;
}

static int run(struct init *init, struct error *err)
{
	const struct hooks *const hooks = init->hooks;
	if (build_walls(init, err) < 0)
		return -1;
	if (hooks->serve)
		return hooks->serve(hooks->context, init->channel_fd, err);
	struct notifier unused;
	if (monitor_run(&init->pool, init->spec, hooks, init->call, init->channel_fd, &unused,
			err) < 0)
		return -1;

	/* Whoever lets go of the namespaces last pays for their teardown. Let that be init. */
	struct message message;
	while (channel_receive(init->channel_fd, &message, NULL, err) > 0)
		;
	return 0;
}

int init_main(const struct spec *spec, const struct hooks *hooks, const struct call *call,
	      int channel_fd)
{
	struct init init = {
		.spec = spec, .hooks = hooks, .call = call, .channel_fd = channel_fd, .cwd_fd = -1
	};
	struct error err = { 0 };
	if (run(&init, &err) == 0)
		return 0;
	error_in_step(&err, "init");
	return channel_fail(channel_fd, &err);
}
