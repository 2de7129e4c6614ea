#include "flow/subjail.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <linux/sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/packet.h"
#include "base/process.h"
#include "base/remove.h"
#include "flow/subjail_init.h"
#include "flow/subjail_view.h"
#include "sandbox/privs.h"

static void choose_name(struct subjail *subjail)
{
	if (subjail->view != SUBJAIL_FILES)
		snprintf(subjail->name, sizeof(subjail->name), "%d-%" PRIu64, getpid(),
			 clock_now_us());
}

int subjail_start(struct subjail *subjail, struct error *err)
{
	int ends[2];
	subjail->channel_fd = -1;
	choose_name(subjail);
	if (packet_pair(ends, err) < 0)
		return -1;
	subjail->channel_fd = ends[0];
	AUTO_CLOSE int init_end = fcntl(ends[1], F_DUPFD_CLOEXEC, SUBJAIL_FD_MIN);
	fd_close(&ends[1]);

	sigset_t all, before;
	sigfillset(&all);
	if (init_end < 0 || sigprocmask(SIG_SETMASK, &all, &before) < 0 || privs_use(true) < 0)
		return error_set(err, errno, "cannot prepare a command's jail");
	const struct clone_args args = { .flags = CLONE_NEWPID | CLONE_NEWIPC,
					 .exit_signal = SIGCHLD };
	const pid_t pid = (pid_t)syscall(SYS_clone3, &args, sizeof(args));
	if (pid == 0)
		_exit(subjail_init_main(subjail, init_end));
	const int code = errno;
	subjail->pid = pid < 0 ? 0 : pid;
	if (privs_use(false) < 0 || sigprocmask(SIG_SETMASK, &before, NULL) < 0)
		_exit(EXIT_REFUSED);
	return pid < 0 ? error_set(err, code, "cannot make a command's namespaces") : 0;
}

static void clear_store(const struct subjail *subjail)
{
	if (!subjail->name[0] || privs_use(true) < 0)
		return;
	remove_tree(subjail->plan->zones.store_fd, subjail->name);
	if (privs_use(false) < 0)
		_exit(EXIT_REFUSED);
}

void subjail_end(struct subjail *subjail)
{
	if (subjail->pid) {
		kill(subjail->pid, SIGKILL);
		process_reap(subjail->pid);
	}
	subjail->pid = 0;
	fd_close(&subjail->channel_fd);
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

static int open_without_scratch(void *argument)
{
	struct opening *const opening = argument;
	struct error err = { .code = EPERM };
	const mode_t mask = umask(0);
	const bool is_in_view = privs_use(true) == 0 &&
				subjail_view_enter(&opening->subjail, &err) == 0 &&
				privs_use(false) == 0;
	umask(mask);
	opening->code = err.code;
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
	VECTOR_PUSH(&pool, &all, plan->zones.store_fd);
	VECTOR_EACH(zone, &plan->zones.list)
		VECTOR_PUSH(&pool, &all, zone->fd);
	return process_close_others(all.items, all.count);
}
