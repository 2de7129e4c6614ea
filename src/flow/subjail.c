#include "flow/subjail.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sched.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/process.h"
#include "base/remove.h"
#include "flow/write_monitor.h"
#include "flow/zone_mounts.h"
#include "policy/net.h"
#include "sandbox/notify.h"
#include "sandbox/privs.h"
#include "sandbox/tree.h"

static void choose_name(struct subjail *subjail)
{
	if (subjail->view != SUBJAIL_FILES)
		snprintf(subjail->name, sizeof(subjail->name), "%d-%" PRIu64, getpid(),
			 clock_now_us());
}

/* The interpreter opens files for the program, which it must never do with capabilities in effect.
 */
static void leave_capabilities(void)
{
	if (privs_use(false) < 0)
		_exit(EXIT_REFUSED);
}

/* The `prepare` hook of a subjail without a gate: lets the interpreter see what it tries to reach.
 */
static int open_net_monitor(void *context, int root_fd, struct packet_fds *ready, struct error *err)
{
	(void)context;
	ready->fds[SUBJAIL_FD_COUNTERS] = openat(root_fd, "proc/net/snmp", O_RDONLY | O_CLOEXEC);
	ready->count = SUBJAIL_FD_COUNTERS + 1;
	if (ready->fds[SUBJAIL_FD_COUNTERS] < 0)
		return error_set(err, errno, "cannot open /proc/net/snmp");
	return 0;
}

/* The `answer` hook of a subjail that may not write the protected zones. */
static bool watch_writes(void *context, int listener_fd, const struct seccomp_notif *request,
			 int process_fd, struct denial_message *denial)
{
	const struct plan *const plan = context;
	const bool is_attempt =
		write_monitor_examine(&plan->zones, process_fd, &request->data, denial);
	/* The hook of the whole jail lets any call go on that is none of its business. */
	if (plan->hooks.answer)
		plan->hooks.answer(context, listener_fd, request, process_fd, denial);
	else
		notify_continue(listener_fd, request->id);
	return is_attempt;
}

/* Starts from the spec of the whole run, whose limits, filter and programs hold here too. */
static struct spec make_spec(const struct subjail *subjail)
{
	const struct spec *const outer = &subjail->plan->spec;
	const char *const dir = subjail->dir ? subjail->dir : "/";
	return (struct spec){ .is_inner = true,
			      .ids = outer->ids,
			      .host_name = outer->host_name,
			      .host_address = outer->host_address,
			      .resolver_address = outer->resolver_address,
			      .workdir = subjail->view == SUBJAIL_FILES ? NULL : dir,
			      .landlock_abi = outer->landlock_abi,
			      .programs = outer->programs,
			      .syscalls = outer->syscalls,
			      .needs_listener = outer->needs_listener,
			      .open_files = outer->open_files,
			      .file_size_bytes = outer->file_size_bytes,
			      .tasks = outer->tasks,
			      .waits_for_go = subjail->has_gate };
}

static int create(struct pool *pool, struct subjail *subjail, const struct call *call,
		  struct spec *spec, struct error *err)
{
	const struct plan *const plan = subjail->plan;
	struct hooks hooks = { .context = (void *)plan,
			       .prepare = subjail->has_gate ? NULL : open_net_monitor,
			       .answer = plan->hooks.answer,
			       .settle = plan->hooks.settle };
	if (plan->zones.has_protected && subjail->view != SUBJAIL_WRITE) {
		/* The list is the outer spec's, so this has the next push copy it. */
		spec->syscalls.watched.capacity = spec->syscalls.watched.count;
		VECTOR_PUSH(pool, &spec->syscalls.watched, write_monitor_rules(pool));
		hooks.answer = watch_writes;
	}
	if (zone_mounts_list(pool, plan, subjail->view, subjail->name, subjail->dir, &spec->mounts,
			     err) < 0 ||
	    zone_mounts_add_rights(pool, plan, subjail->view, subjail->name, &spec->mounts, err) <
		    0 ||
	    sandbox_create(&subjail->sandbox, spec, &hooks, call, -1, err) < 0)
		return -1;
	return sandbox_release(&subjail->sandbox, spec, err);
}

int subjail_start(struct subjail *subjail, const struct call *call, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	struct spec spec = make_spec(subjail);
	choose_name(subjail);
	if (privs_use(true) < 0)
		return error_set(err, errno, "cannot prepare a command's jail");
	const int result = create(&pool, subjail, call, &spec, err);
	leave_capabilities();
	zone_mounts_close(&spec.mounts);
	return result;
}

static void clear_store(const struct subjail *subjail)
{
	if (!subjail->name[0] || privs_use(true) < 0)
		return;
	remove_tree(subjail->plan->zones.store_fd, subjail->name);
	leave_capabilities();
}

void subjail_end(struct subjail *subjail)
{
	sandbox_destroy(&subjail->sandbox);
	fd_close(&subjail->sandbox.channel_fd);
	clear_store(subjail);
}

struct opening {
	struct subjail subjail;
	const char *path;
	int flags, fd, code;
};

static int open_here(void *argument)
{
	struct opening *const opening = argument;
	const struct open_how how = { .flags = (unsigned)(opening->flags | O_NOCTTY | O_CLOEXEC),
				      .mode = opening->flags & O_CREAT ? 0666 : 0,
				      .resolve = RESOLVE_NO_MAGICLINKS };
	opening->fd = (int)syscall(SYS_openat2, AT_FDCWD, opening->path, &how, sizeof(how));
	opening->code = errno;
	return 0;
}

/* Moves this process to a mount namespace with these mounts. Returns 0, or -1 with errno. */
static int enter_view(const struct mounts *mounts)
{
	/* The old current folder is still the one in scratch. */
	if (unshare(CLONE_NEWNS) < 0 || chdir("/") < 0)
		return -1;
	VECTOR_EACH(item, mounts)
		if (tree_attach_exact(item->source.tree_fd, AT_FDCWD, item->target) < 0)
			return -1;
	return 0;
}

/* Runs in a child that shares the interpreter's descriptors. */
static int open_without_scratch(void *argument)
{
	AUTO_POOL struct pool pool = { 0 };
	struct opening *const opening = argument;
	const struct subjail *const subjail = &opening->subjail;
	struct mounts mounts = { 0 };
	struct error err = { 0 };
	const bool is_in_view = privs_use(true) == 0 &&
				zone_mounts_list(&pool, subjail->plan, subjail->view, subjail->name,
						 NULL, &mounts, &err) == 0 &&
				enter_view(&mounts) == 0 && privs_use(false) == 0;
	opening->code = err.code ? err.code : errno;
	zone_mounts_close(&mounts);
	return is_in_view ? open_here(opening) : 0;
}

int subjail_open(const struct plan *plan, enum subjail_view view, const char *path, int flags)
{
	struct opening opening = { { .plan = plan, .view = view }, path, flags, -1, EAGAIN };
	choose_name(&opening.subjail);
	const pid_t pid = view == SUBJAIL_FILES ? open_here(&opening)
						: process_borrow(open_without_scratch, &opening, 0);
	if (pid > 0)
		process_reap(pid);
	clear_store(&opening.subjail);
	errno = opening.code;
	return opening.fd;
}

int subjail_enter_folder(const char *path)
{
	struct statfs fs;
	AUTO_CLOSE int fd = subjail_open(NULL, SUBJAIL_FILES, path, O_RDONLY | O_DIRECTORY);
	if (fd < 0 || fstatfs(fd, &fs) < 0)
		return -1;
	errno = EACCES;
	return fs.f_type == PROC_SUPER_MAGIC ? -1 : fchdir(fd);
}

int subjail_close_others(const struct plan *plan, const int *keep, size_t count)
{
	AUTO_POOL struct pool pool = { 0 };
	struct VECTOR(int) all = { 0 };
	for (size_t i = 0; i < count; i++)
		VECTOR_PUSH(&pool, &all, keep[i]);
	VECTOR_PUSH(&pool, &all, plan->gate_broker_fd);
	VECTOR_PUSH(&pool, &all, plan->quotas_fd);
	VECTOR_PUSH(&pool, &all, plan->zones.store_fd);
	VECTOR_EACH(zone, &plan->zones.list)
		VECTOR_PUSH(&pool, &all, zone->fd);
	return process_close_others(all.items, all.count);
}
