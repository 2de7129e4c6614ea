#include "limits/scope.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/packet.h"
#include "base/path.h"
#include "base/process.h"
#include "base/text.h"
#include "limits/cgroup.h"
#include "limits/scope_share.h"

enum {
	SCOPE_TIMEOUT_MS = 3000
};

/* Only the way to the bus. LD_LIBRARY_PATH and its like may lead to a folder that a jail wrote. */
static struct strings choose_environment(struct pool *pool)
{
	struct strings chosen = { 0 };
	const struct strings names = text_words(
		pool, "XDG_RUNTIME_DIR DBUS_SESSION_BUS_ADDRESS DBUS_SYSTEM_BUS_ADDRESS", " ");
	VECTOR_EACH(name, &names) {
		const char *const value = getenv(*name);
		if (value)
			VECTOR_PUSH(pool, &chosen, pool_printf(pool, "%s=%s", *name, value));
	}
	VECTOR_PUSH(pool, &chosen, NULL);
	return chosen;
}

/* Returns a socket to the new holder, or -1. */
static int start_holder(struct pool *pool, struct scope *scope, const char *unit, pid_t init_pid,
			struct error *err)
{
	const char *const words[] = { process_sibling(pool, SCOPE_PROGRAM, err), PACKAGE_VERSION,
				      pool_printf(pool, "%d", getpid()),	 unit,
				      pool_printf(pool, "%d", init_pid),	 NULL };
	int ends[2];
	if (!words[0] || packet_pair(ends, err) < 0)
		return -1;
	AUTO_CLOSE int own_end = ends[0];
	AUTO_CLOSE int holder_end = ends[1];
	const pid_t pid = fork();
	if (pid == 0) {
		sigset_t all;
		sigfillset(&all);
		if (sigprocmask(SIG_SETMASK, &all, NULL) == 0 &&
		    process_keep_as_stdout(holder_end) == 0)
			execve(words[0], (char *const *)words,
			       (char *const *)choose_environment(pool).items);
		_exit(EXIT_NOT_EXECUTABLE);
	}
	if (pid < 0)
		return error_set(err, errno, "cannot start a process");
	scope->holder_pid = pid;
	return fd_take(&own_end);
}

/* Returns 1 if systemd did as asked, 0 with the reason if it did not, or -1 without an answer. */
static int read_answer(int holder_fd, uint64_t deadline_us, struct error *err)
{
	struct pollfd answer = { .fd = holder_fd, .events = POLLIN };
	if (TEMP_FAILURE_RETRY(poll(&answer, 1, clock_poll_timeout_ms(deadline_us))) <= 0)
		return error_set(err, 0, "systemd did not answer in %d ms", SCOPE_TIMEOUT_MS);
	char why[sizeof(err->text)] = "";
	if (read(holder_fd, why, sizeof(why) - 1) <= 0)
		return error_set(err, 0,
				 SCOPE_NO_ANSWER
				 "; if it is of another release than sbxrun, install both again");
	if (why[0])
		error_format(err, 0, "%s", why);
	return !why[0];
}

/* systemd answers as soon as it has queued the job. Returns the scope's folder, or NULL. */
static const char *wait_until_moved(struct pool *pool, pid_t pid, const char *unit,
				    uint64_t deadline_us)
{
	do {
		AUTO_POOL struct pool scratch = { 0 };
		const char *const dir = cgroup_of(&scratch, pid);
		if (dir && text_equal(path_name(dir), unit))
			return pool_strdup(pool, dir);
		usleep(500);
	} while (clock_now_us() < deadline_us);
	return NULL;
}

/* Whether this is the scope of a supervisor that has died, with no process left in it. */
static bool is_stale(int slice_fd, const char *unit)
{
	char digits[10], path[PATH_MAX], events[64];
	int end = 0;
	if (sscanf(unit, CGROUP_PREFIX "%9[0-9]-%*[0-9].scope%n", digits, &end) != 1 || unit[end])
		return false;
	snprintf(path, sizeof(path), "%s/cgroup.events", unit);
	file_read_control(slice_fd, path, events, sizeof(events));
	return strstr(events, "populated 0\n") && kill((pid_t)strtol(digits, NULL, 10), 0) < 0 &&
	       errno == ESRCH;
}

/*
 * If sbxrun is killed while systemd makes its scope, the scope can stay for good. Either no process
 * ever entered the unit, so systemd never sees it become empty, or the unit failed while its cgroup
 * was still busy. Whatever cannot be removed now is left to a later run.
 */
static void remove_stale_scopes(const char *slice, int holder_fd, uint64_t deadline_us)
{
	AUTO_CLOSEDIR DIR *dir = file_open_dir(AT_FDCWD, slice);
	for (const struct dirent *item; dir && (item = readdir(dir));) {
		const char *const unit = item->d_name;
		AUTO_CLOSEDIR DIR *scope =
			is_stale(dirfd(dir), unit) ? file_open_dir(dirfd(dir), unit) : NULL;
		if (!scope || packet_send(holder_fd, unit, strlen(unit), NULL, ERROR_IGNORED) < 0)
			continue;
		const int stopped = read_answer(holder_fd, deadline_us, ERROR_IGNORED);
		if (stopped < 0)
			return;
		if (!stopped)
			continue;
		for (const struct dirent *leaf; (leaf = file_next_entry(scope));)
			if (leaf->d_type == DT_DIR)
				unlinkat(dirfd(scope), leaf->d_name, AT_REMOVEDIR);
		unlinkat(dirfd(dir), unit, AT_REMOVEDIR);
	}
}

bool scope_find(struct pool *pool, struct scope *scope, const char *own)
{
	const char *const place = scope_share_place(pool, own);
	scope->lock_fd = place ? scope_share_find(pool, place, &scope->dir) : -1;
	return scope->lock_fd >= 0;
}

/* The holder goes its own way then, and is no longer this run's to kill. */
static int share(struct scope *scope, int holder_fd, uint64_t deadline_us, struct error *err)
{
	if (packet_send(holder_fd, scope->dir, strlen(scope->dir), NULL, err) < 0 ||
	    read_answer(holder_fd, deadline_us, err) <= 0)
		return -1;
	scope->holder_pid = 0;
	scope->lock_fd = scope_share_enter(scope->dir);
	return scope->lock_fd < 0 ? error_set(err, 0, "the scope was stopped at once") : 0;
}

int scope_start(struct pool *pool, struct scope *scope, const char *own, pid_t init_pid,
		struct error *err)
{
	const uint64_t now_us = clock_now_us(),
		       deadline_us = clock_after_ms(now_us, SCOPE_TIMEOUT_MS);
	const char *const unit =
		pool_printf(pool, CGROUP_PREFIX "%d-%" PRIu64 ".scope", getpid(), now_us);
	AUTO_CLOSE int holder_fd = start_holder(pool, scope, unit, init_pid, err);
	if (holder_fd < 0 || read_answer(holder_fd, deadline_us, err) <= 0)
		return -1;
	scope->dir = wait_until_moved(pool, scope->holder_pid, unit, deadline_us);
	if (!scope->dir || !wait_until_moved(pool, init_pid, unit, deadline_us))
		return error_set(err, 0, "systemd did not start the scope in %d ms",
				 SCOPE_TIMEOUT_MS);

	remove_stale_scopes(path_parent(pool, scope->dir), holder_fd, deadline_us);

	/* A cgroup can give its children controllers only while it holds no process itself. */
	const char *const leaf = path_join(pool, scope->dir, SCOPE_KEEPER);
	AUTO_CLOSE int leaf_fd = mkdir(leaf, 0755) < 0 ? -1 : open(leaf, O_PATH | O_CLOEXEC);
	if (leaf_fd < 0)
		return error_set(err, errno, "cannot make %s", leaf);
	if (cgroup_write(leaf_fd, "cgroup.procs", (uint64_t)scope->holder_pid, err) < 0 ||
	    cgroup_write(leaf_fd, "cgroup.procs", (uint64_t)init_pid, err) < 0)
		return -1;
	return scope_share_place(pool, own) ? share(scope, holder_fd, deadline_us, err) : 0;
}

void scope_stop(struct scope *scope)
{
	if (scope->holder_pid && kill(scope->holder_pid, SIGKILL) == 0)
		process_reap(scope->holder_pid);
	fd_close(&scope->lock_fd);
	*scope = SCOPE_NONE;
}
