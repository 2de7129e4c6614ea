#include "base/process.h"

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"

pid_t process_borrow(int (*entry)(void *), void *argument, int flags)
{
	/* Not on this stack, where each page of so large a frame would be touched. */
	const size_t size = (size_t)256 * 1024;
	char *const stack = mmap(NULL, size, PROT_READ | PROT_WRITE,
				 MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
	if (stack == MAP_FAILED)
		return -1;
	const pid_t pid = clone(entry, stack + size,
				flags | CLONE_VM | CLONE_VFORK | CLONE_FILES | SIGCHLD, argument);
	const int code = errno;
	munmap(stack, size);
	errno = code;
	return pid;
}

pid_t process_fork_bound(void)
{
	/* With SIGCHLD ignored, the kernel would reap the child before it can be waited for. */
	signal(SIGCHLD, SIG_DFL);
	fflush(NULL);
	const pid_t parent = getpid(), pid = fork();
	if (pid == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0 || getppid() != parent))
		_exit(EXIT_REFUSED);
	return pid;
}

const char *process_own_path(struct pool *pool, struct error *err)
{
	/* The kernel's mark on a program that was replaced after it started. */
	static const char deleted[] = " (deleted)";
	char path[PATH_MAX] = "";
	if (readlink("/proc/self/exe", path, sizeof(path) - 1) < 0) {
		error_format(err, errno, "cannot find sbxrun's own program");
		return NULL;
	}
	return pool_strndup(pool, path,
			    strlen(path) - (text_ends(path, deleted) ? strlen(deleted) : 0));
}

const char *process_sibling(struct pool *pool, const char *name, struct error *err)
{
	const char *const own = process_own_path(pool, err);
	if (!own)
		return NULL;
	const char *const path = path_join(pool, path_parent(pool, own), name);
	struct stat info;
	/* Jails are kept from writing this path, but not from where a symlink would lead. */
	if (lstat(path, &info) < 0)
		error_format(err, errno, "cannot run %s", path);
	else if (S_ISLNK(info.st_mode))
		error_format(err, 0, "will not run %s, which is a symlink", path);
	else if (!(info.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH)))
		error_format(err, EACCES, "cannot run %s", path);
	else
		return path;
	error_add_fix(err, "install it beside sbxrun");
	return NULL;
}

int process_open_namespace(pid_t pid, const char *kind, struct error *err)
{
	char path[64];
	snprintf(path, sizeof(path), "/proc/%d/ns/%s", pid, kind);
	const int fd = open(path, O_RDONLY | O_CLOEXEC);
	return fd < 0 ? error_set(err, errno, "cannot open %s", path) : fd;
}

int process_reap(pid_t pid)
{
	int status;
	return TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0 ? -1 : status;
}

static int compare_fds(const void *a, const void *b)
{
	return *(const int *)a - *(const int *)b;
}

int process_close_others(int *keep, size_t count)
{
	int first = 0;
	qsort(keep, count, sizeof(*keep), compare_fds);
	for (size_t i = 0; i < count; i++) {
		if (keep[i] > first && syscall(SYS_close_range, first, keep[i] - 1, 0) < 0)
			return -1;
		if (keep[i] >= first)
			first = keep[i] + 1;
	}
	return (int)syscall(SYS_close_range, first, ~0U, 0);
}

sigset_t process_signal_set(const int *numbers)
{
	sigset_t set;
	sigemptyset(&set);
	for (; *numbers; numbers++)
		sigaddset(&set, *numbers);
	return set;
}

int process_reset_signals(void)
{
	/*
	 * Also those that glibc keeps from signal(): make leaves one ignored, through posix_spawn.
	 * All zeros are the default action in every layout of the kernel's struct.
	 */
	static const struct sigaction default_action;
	for (int number = 1; number < NSIG; number++)
		if (number != SIGKILL && number != SIGSTOP &&
		    syscall(SYS_rt_sigaction, number, &default_action, NULL, NSIG / CHAR_BIT) < 0)
			return -1;
	sigset_t none;
	sigemptyset(&none);
	return sigprocmask(SIG_SETMASK, &none, NULL);
}

int process_keep_as_stdout(int fd)
{
	/* dup2 leaves close-on-exec set if `fd` is there already. */
	if (dup2(fd, STDOUT_FILENO) < 0 || fcntl(STDOUT_FILENO, F_SETFD, 0) < 0)
		return -1;
	return process_close_others((int[]){ STDOUT_FILENO }, 1);
}

int process_reserve_stdio(int fd)
{
	for (int i = 0; i < 3; i++)
		if (dup3(fd, i, O_CLOEXEC) < 0)
			return -1;
	return 0;
}

pid_t process_next_pid(DIR *dir)
{
	for (const struct dirent *item; (item = file_next_entry(dir));) {
		const pid_t pid = (pid_t)strtol(item->d_name, NULL, 10);
		if (pid > 0)
			return pid;
	}
	return 0;
}

static pid_t parent_of(int proc_fd, pid_t pid)
{
	char name[32], text[256];
	snprintf(name, sizeof(name), "%d/stat", pid);
	file_read_control(proc_fd, name, text, sizeof(text));
	/* "PID (NAME) STATE PARENT", where the name may hold brackets. */
	const char *const end = strrchr(text, ')');
	return end && strlen(end) > 4 ? (pid_t)strtol(end + 4, NULL, 10) : 0;
}

int process_signal_descendants(int number)
{
	AUTO_POOL struct pool pool = { 0 };
	struct kin {
		pid_t pid, parent;
	};
	struct VECTOR(struct kin) others = { 0 };
	struct VECTOR(pid_t) family = { 0 };
	AUTO_CLOSEDIR DIR *proc = file_open_dir(AT_FDCWD, "/proc");
	if (!proc)
		return -1;
	VECTOR_PUSH(&pool, &family, getpid());
	for (pid_t pid; (pid = process_next_pid(proc));)
		if (pid != family.items[0])
			VECTOR_PUSH(&pool, &others,
				    (struct kin){ pid, parent_of(dirfd(proc), pid) });

	for (size_t i = 0; i < family.count; i++)
		VECTOR_EACH(other, &others)
			if (other->parent == family.items[i]) {
				VECTOR_PUSH(&pool, &family, other->pid);
				kill(other->pid, number);
			}
	return 0;
}

int process_shell_status(int wait_status)
{
	return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

bool process_may_leave_orphans(void)
{
	/* The inode number that the kernel gives its first pid namespace. */
	const ino_t first = 0xeffffffcU;
	struct stat namespace;
	return stat("/proc/self/ns/pid", &namespace) == 0 && namespace.st_ino == first;
}
