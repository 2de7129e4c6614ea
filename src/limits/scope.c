#include "limits/scope.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/sched.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/path.h"
#include "base/process.h"
#include "base/text.h"
#include "limits/placement.h"

enum {
	SCOPE_TIMEOUT_MS = 3000
};

/* Returns only if it fails. */
static void become_keeper(const char *const *words, int answer_fd)
{
	sigset_t all;
	sigfillset(&all);
	if (sigprocmask(SIG_SETMASK, &all, NULL) == 0 && process_keep_as_stdout(answer_fd) == 0)
		execv(words[0], (char *const *)words);
}

static int ask_systemd(struct pool *pool, struct scope *scope, const char *unit, pid_t init_pid,
		       uint64_t deadline_us, struct error *err)
{
	const char *const words[] = { process_sibling(pool, SCOPE_PROGRAM, err),
				      pool_printf(pool, "%d", getpid()), unit,
				      pool_printf(pool, "%d", init_pid), NULL };
	if (!words[0])
		return -1;
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_set(err, errno, "cannot make a pipe");
	AUTO_CLOSE int answer_fd = ends[0];
	const pid_t pid = fork();
	if (pid == 0) {
		become_keeper(words, ends[1]);
		_exit(EXIT_NOT_EXECUTABLE);
	}
	fd_close(&ends[1]);
	if (pid < 0)
		return error_set(err, errno, "cannot start a process");
	scope->keeper_pid = pid;

	struct pollfd answer = { .fd = answer_fd, .events = POLLIN };
	if (TEMP_FAILURE_RETRY(poll(&answer, 1, clock_poll_timeout_ms(deadline_us))) <= 0)
		return error_set(err, 0, "systemd did not answer in %d ms", SCOPE_TIMEOUT_MS);
	char why[sizeof(err->text)] = "";
	if (read(answer_fd, why, sizeof(why) - 1) <= 0)
		return error_set(err, 0, "%s ended without an answer", words[0]);
	return why[0] ? error_set(err, 0, "%s", why) : 0;
}

/* The answer only means that a job is queued. */
static const char *wait_until_moved(struct pool *pool, pid_t pid, const char *unit,
				    uint64_t deadline_us)
{
	do {
		AUTO_POOL struct pool scratch = { 0 };
		const char *const dir = placement_of(&scratch, pid);
		if (dir && text_equal(path_name(dir), unit))
			return pool_strdup(pool, dir);
		usleep(500);
	} while (clock_now_us() < deadline_us);
	return NULL;
}

/* Whether this is the scope of a supervisor that has died. */
static bool is_stale(const char *name)
{
	const pid_t pid = text_starts(name, CGROUP_PREFIX) && text_ends(name, ".scope")
				  ? (pid_t)strtol(name + strlen(CGROUP_PREFIX), NULL, 10)
				  : 0;
	return pid > 0 && kill(pid, 0) < 0 && errno == ESRCH;
}

/*
 * systemd removes a scope when its last process leaves. If they all died just as it was made, none
 * ever entered, so one is sent through it.
 */
static void sweep(const char *slice)
{
	AUTO_CLOSEDIR DIR *dir = file_open_dir(AT_FDCWD, slice);
	for (const struct dirent *item; dir && (item = readdir(dir));) {
		AUTO_CLOSE int fd = is_stale(item->d_name)
					    ? openat(dirfd(dir), item->d_name, O_PATH | O_CLOEXEC)
					    : -1;
		const struct clone_args args = { .flags = CLONE_INTO_CGROUP,
						 .exit_signal = SIGCHLD,
						 .cgroup = (unsigned)fd };
		const long pid = fd < 0 ? -1 : syscall(SYS_clone3, &args, sizeof(args));
		if (pid == 0)
			_exit(0);
		if (pid > 0)
			process_reap((pid_t)pid);
	}
}

int scope_move(int dir_fd, pid_t pid, struct error *err)
{
	char text[16];
	snprintf(text, sizeof(text), "%d", pid);
	return file_write_control(dir_fd, "cgroup.procs", text, err);
}

int scope_start(struct pool *pool, struct scope *scope, pid_t init_pid, struct error *err)
{
	const uint64_t now_us = clock_now_us(),
		       deadline_us = clock_after_ms(now_us, SCOPE_TIMEOUT_MS);
	const char *const unit =
		pool_printf(pool, CGROUP_PREFIX "%d-%" PRIu64 ".scope", getpid(), now_us);
	if (ask_systemd(pool, scope, unit, init_pid, deadline_us, err) < 0)
		return -1;
	scope->dir = wait_until_moved(pool, scope->keeper_pid, unit, deadline_us);
	if (!scope->dir || !wait_until_moved(pool, init_pid, unit, deadline_us))
		return error_set(err, 0, "systemd did not start the scope in %d ms",
				 SCOPE_TIMEOUT_MS);

	sweep(path_parent(pool, scope->dir));

	/* A cgroup can give its children controllers only while it holds no process itself. */
	const char *const leaf = path_join(pool, scope->dir, "keeper");
	AUTO_CLOSE int leaf_fd = mkdir(leaf, 0755) < 0 ? -1 : open(leaf, O_PATH | O_CLOEXEC);
	if (leaf_fd < 0)
		return error_set(err, errno, "cannot make %s", leaf);
	if (scope_move(leaf_fd, scope->keeper_pid, err) < 0)
		return -1;
	return scope_move(leaf_fd, init_pid, err);
}

void scope_stop(struct scope *scope)
{
	if (scope->keeper_pid && kill(scope->keeper_pid, SIGKILL) == 0)
		process_reap(scope->keeper_pid);
	*scope = (struct scope){ 0 };
}
