/*
 * layer_lease(): a temporary layer on disk. A detached process, the remover, deletes it when its
 * jail has ended, even if sbxrun itself was killed.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/home.h"
#include "base/path.h"
#include "base/process.h"
#include "base/remove.h"
#include "layers/confine.h"
#include "layers/layer.h"

/* A remover holds a lock on its layer. Until it has that, it holds one on the layers' folder. */
static int make_locked(int dir_fd, const char *name)
{
	if (flock(dir_fd, LOCK_SH) < 0 || mkdirat(dir_fd, name, 0700) < 0)
		return -1;
	AUTO_CLOSE int fd = path_open_exact(dir_fd, name, O_RDONLY | O_DIRECTORY);
	if (fd < 0 || flock(fd, LOCK_EX) < 0 || flock(dir_fd, LOCK_UN) < 0)
		return -1;
	return fd_take(&fd);
}

/* Removes the layers whose removers were killed too. */
static void sweep(int dir_fd)
{
	AUTO_CLOSEDIR DIR *dir = file_open_dir(dir_fd, ".");
	for (const struct dirent *item; dir && (item = readdir(dir));) {
		struct error in_use;
		if (item->d_name[0] == '.' || flock(dir_fd, LOCK_EX) < 0)
			continue;
		AUTO_CLOSE int fd = path_open_exact(dir_fd, item->d_name, O_RDONLY | O_DIRECTORY);
		const bool is_orphan = fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0;
		flock(dir_fd, LOCK_UN);
		if (is_orphan && layer_wait_unused(fd, 0, &in_use) == 0)
			remove_tree(dir_fd, item->d_name);
	}
}

/* The remover makes the layer itself, so there is no moment when nobody would remove it. */
static int run_remover(int dir_fd, const char *name, int lease_fd)
{
	sigset_t all;
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	if (setsid() < 0 || chdir("/") < 0 ||
	    process_close_others((int[]){ dir_fd, lease_fd }, 2) < 0)
		return EXIT_REFUSED;

	AUTO_CLOSE int layer_fd = make_locked(dir_fd, name);
	int code = layer_fd < 0 ? errno : 0;
	struct error unknown;
	if (send(lease_fd, &code, sizeof(code), MSG_NOSIGNAL) > 0)
		recv(lease_fd, &code, sizeof(code), 0);

	/* layer_wait_unused() reads /proc. */
	const struct fd_path dir = path_of_fd(dir_fd);
	const struct confinement confinement = { .readable = { (const char *[]){ "/proc" }, 1, 1 },
						 .state_dir = dir.text,
						 .sets_attributes = true };
	if (layer_fd < 0 || confine_self(&confinement, &unknown) < 0 ||
	    layer_wait_unused(layer_fd, -1, &unknown) < 0)
		return EXIT_REFUSED;
	remove_tree(dir_fd, name);
	sweep(dir_fd);
	return 0;
}

/* Returns the lease, or -1 with errno. */
static int start_remover(int dir_fd, const char *name)
{
	int ends[2], code = ECHILD;
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return -1;
	AUTO_CLOSE int lease_fd = ends[0];
	AUTO_CLOSE int remover_fd = ends[1];
	const pid_t pid = fork();
	if (pid < 0)
		return -1;
	if (pid == 0)
		_exit(fork() == 0 ? run_remover(dir_fd, name, remover_fd) : 0);
	fd_close(&remover_fd);
	process_reap(pid);
	if (TEMP_FAILURE_RETRY(recv(lease_fd, &code, sizeof(code), 0)) < 0)
		return -1;
	errno = code;
	return code ? -1 : fd_take(&lease_fd);
}

static int refuse_place(const char *dir, struct error *err)
{
	error_format(err, errno,
		     "on this kernel --task temp keeps its changes on disk, and cannot use %s",
		     dir);
	return error_fix(err, "set XDG_STATE_HOME to a folder that you can write");
}

int layer_lease(struct pool *pool, const struct stat *task, const char **layer_path, int *lease_fd,
		struct error *err)
{
	const char *const state = home_state_dir(pool);
	const char *const dir = state ? path_join(pool, state, "temp") : NULL;
	uint64_t number;
	errno = 0;
	if (!dir || getrandom(&number, sizeof(number), 0) < 0)
		return refuse_place(dir ? dir : "a home folder", err);
	const char *const name = pool_printf(pool, "%016" PRIx64, number);
	struct resolved resolved;
	if (path_make_parents(AT_FDCWD, path_join(pool, dir, name), 0700) < 0)
		return refuse_place(dir, err);
	if (path_resolve(pool, dir, &resolved, err) < 0)
		return -1;

	AUTO_CLOSE int dir_fd = path_open_exact(AT_FDCWD, resolved.path, O_RDONLY | O_DIRECTORY);
	*lease_fd = dir_fd < 0 ? -1 : start_remover(dir_fd, name);
	AUTO_CLOSE int layer_fd =
		*lease_fd < 0 ? -1 : path_open_exact(dir_fd, name, O_PATH | O_DIRECTORY);
	if (layer_fd < 0)
		return refuse_place(dir, err);
	*layer_path = path_join(pool, resolved.path, name);
	return layer_make(layer_fd, *layer_path, task, err);
}
