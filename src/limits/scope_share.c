#include "limits/scope_share.h"

#include <fcntl.h>
#include <sys/file.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/path.h"
#include "base/process.h"
#include "base/text.h"
#include "limits/cgroup.h"

/* Any user could lock a cgroup's folder. This is the one file in it that no other can open. */
#define SCOPE_LOCK "cgroup.kill"
#define KEEPER_LOCK SCOPE_KEEPER "/" SCOPE_LOCK

enum {
	/* How often the holder looks whether a run is in the scope. */
	KEEP_SECONDS = 30
};

const char *scope_share_slice(void)
{
	return geteuid() == 0 ? "system.slice" : "app.slice";
}

const char *scope_share_place(struct pool *pool, const char *own)
{
	const uid_t uid = geteuid();
	const char *const manager =
		uid == 0
			? CGROUP_ROOT
			: pool_printf(pool, CGROUP_ROOT "/user.slice/user-%u.slice/user@%u.service",
				      uid, uid);
	/* The kernel asks for this right in the nearest cgroup that holds both. */
	if (!path_within(own, manager) ||
	    faccessat(AT_FDCWD, path_join(pool, manager, "cgroup.procs"), W_OK, AT_EACCESS) < 0)
		return NULL;
	return path_join(pool, manager, scope_share_slice());
}

/* `name` is SCOPE_LOCK or KEEPER_LOCK. Nothing is ever written to the result. */
static int open_lock(const char *scope, const char *name)
{
	AUTO_POOL struct pool pool = { 0 };
	return open(path_join(&pool, scope, name), O_WRONLY | O_CLOEXEC);
}

int scope_share_enter(const char *scope)
{
	AUTO_CLOSE int fd = open_lock(scope, SCOPE_LOCK);
	if (fd < 0 || flock(fd, LOCK_SH | LOCK_NB) < 0)
		return -1;
	AUTO_CLOSE int keeper_fd = open_lock(scope, KEEPER_LOCK);
	const bool is_open =
		keeper_fd >= 0 && flock(keeper_fd, LOCK_SH | LOCK_NB) < 0 && errno == EWOULDBLOCK;
	return is_open ? fd_take(&fd) : -1;
}

int scope_share_find(struct pool *pool, const char *place, const char **scope)
{
	AUTO_CLOSEDIR DIR *dir = file_open_dir(AT_FDCWD, place);
	for (const struct dirent *item; dir && (item = readdir(dir));) {
		if (!text_starts(item->d_name, CGROUP_PREFIX) || !text_ends(item->d_name, ".scope"))
			continue;
		const char *const path = path_join(pool, place, item->d_name);
		const int fd = scope_share_enter(path);
		if (fd >= 0) {
			*scope = path;
			return fd;
		}
	}
	return -1;
}

int scope_share_open(const char *scope, struct scope_locks *locks)
{
	locks->scope_fd = open_lock(scope, SCOPE_LOCK);
	locks->keeper_fd = locks->scope_fd < 0 ? -1 : open_lock(scope, KEEPER_LOCK);
	return locks->keeper_fd < 0 ? -1 : flock(locks->keeper_fd, LOCK_EX);
}

void scope_share_keep(struct scope_locks *locks)
{
	/* systemd sends SIGTERM to stop the scope. The runs in it still need their counters. */
	const sigset_t stop = SIGNAL_SET(SIGTERM);
	while (sigtimedwait(&stop, NULL, &(struct timespec){ .tv_sec = KEEP_SECONDS }) < 0 &&
	       flock(locks->scope_fd, LOCK_EX | LOCK_NB) < 0)
		;
	fd_close(&locks->keeper_fd);
	flock(locks->scope_fd, LOCK_EX);
}
