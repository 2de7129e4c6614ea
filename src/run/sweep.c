#include "run/sweep.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/process.h"
#include "base/text.h"
#include "git/claim.h"
#include "git/disarm.h"
#include "policy/autorun.h"
#include "sandbox/privs.h"

/* One missing file, on the way down to it. */
struct descent {
	struct pool *pool;
	const struct missing_file *file;
	struct denials *done;
};

static int rename_aside(const struct descent *descent, int dir_fd, const char *name,
			const char *rest)
{
	struct pool *const pool = descent->pool;
	const char *const aside = autorun_choose_name(pool, dir_fd, name);
	if (renameat(dir_fd, name, dir_fd, aside) < 0)
		return -1;

	const char *const whole = descent->file->name;
	const char *const what =
		pool_strndup(pool, whole, strlen(whole) - (rest ? strlen(rest) + 1 : 0));
	denials_add(
		pool, descent->done,
		&(struct denial){
			.kind = DENIAL_AUTORUN,
			.what = path_join(pool, descent->file->top, what),
			.hint = pool_printf(pool,
					    "the host's tools would run it unasked, so it is now "
					    "%s; read it before you rename it back, or allow such "
					    "files with --set fs.autorun=none",
					    aside),
			.count = 1 });
	return 0;
}

/* `rest` is the way from the folder `dir_fd` to the file. Returns 0, or -1 with errno. */
/* NOLINTNEXTLINE(misc-no-recursion): once for each part of a path. */
static int descend(const struct descent *descent, int dir_fd, char *rest)
{
	/* The jail may have taken the owner's rights to the folder away. They are lent back. */
	struct stat dir, info;
	const struct fd_path own = path_of_fd(dir_fd);
	if (fstat(dir_fd, &dir) < 0)
		return -1;
	const bool is_lent =
		(dir.st_mode & S_IRWXU) != S_IRWXU && chmod(own.text, dir.st_mode | S_IRWXU) == 0;

	const char *const name = strsep(&rest, "/");
	AUTO_CLOSE int fd = path_open_exact(dir_fd, name, O_PATH | O_NOFOLLOW);
	int result = 0;
	if (fd < 0 || fstat(fd, &info) < 0)
		result = errno == ENOENT ? 0 : -1;
	else if (!rest || S_ISLNK(info.st_mode))
		result = rename_aside(descent, dir_fd, name, rest);
	else if (S_ISDIR(info.st_mode))
		result = descend(descent, fd, rest);

	const int code = errno;
	if (is_lent)
		chmod(own.text, dir.st_mode & ALLPERMS);
	errno = code;
	return result;
}

/* The folder of the files that are being looked for. Those of one folder are next to each other. */
struct top {
	const char *path;
	int fd;
};

/* True also if that cannot be told, or a symlink is in the way. */
static bool has_appeared(struct top *top, const struct missing_file *file)
{
	if (top->path != file->top) {
		fd_close(&top->fd);
		top->fd = path_open_exact(AT_FDCWD, file->top, O_PATH | O_DIRECTORY);
		top->path = top->fd < 0 && errno == ENOENT ? NULL : file->top;
	}
	AUTO_CLOSE int fd =
		top->fd < 0 ? -1 : path_open_exact(top->fd, file->name, O_PATH | O_NOFOLLOW);
	return top->path && (top->fd < 0 || fd >= 0 || (errno != ENOENT && errno != ENOTDIR));
}

bool sweep_finds(const struct sweep *sweep)
{
	struct top top = { .fd = -1 };
	bool is_found = false;
	VECTOR_EACH(file, &sweep->plan->view.missing_autoruns)
		is_found = is_found || has_appeared(&top, file);
	fd_close(&top.fd);
	return is_found;
}

bool sweep_finds_repository(const struct sweep *sweep)
{
	AUTO_POOL struct pool pool = { 0 };
	const struct plan *const plan = sweep->plan;
	const struct git_facts facts =
		git_gather_facts(&pool, plan->policy, &plan->view, &plan->git);
	return gitfacts_are_stale(&pool, &facts);
}

static int sweep_files(struct pool *pool, const struct sweep *sweep, struct denials *done,
		       struct error *err)
{
	struct top top = { .fd = -1 };
	int result = 0;
	VECTOR_EACH(file, &sweep->plan->view.missing_autoruns) {
		const struct descent descent = { pool, file, done };
		if (has_appeared(&top, file) &&
		    (top.fd < 0 || descend(&descent, top.fd, pool_strdup(pool, file->name)) < 0))
			result = error_set(err, errno,
					   "the jail may have made %s/%s, which the host's tools "
					   "would run unasked, and it cannot be set aside",
					   file->top, file->name);
	}
	fd_close(&top.fd);
	return result;
}

static int sweep_git(struct pool *pool, const struct plan *plan, struct denials *done,
		     struct error *err)
{
	const struct git_facts facts =
		git_gather_facts(pool, plan->policy, &plan->view, &plan->git);
	struct git_notes notes = { 0 };
	const int result = git_disarm(pool, &facts, &notes, err);
	VECTOR_EACH(note, &notes)
		denials_add(pool, done,
			    &(struct denial){ .kind = DENIAL_AUTORUN,
					      .what = note->path,
					      .hint = note->reason,
					      .count = 1 });
	return result < 0 ? error_prefix(err, "a repository that the jail made may be armed") : 0;
}

int sweep_run(struct pool *pool, const struct sweep *sweep, struct denials *done, struct error *err)
{
	struct error git_error;
	const int result = sweep_files(pool, sweep, done, err);
	if (sweep_git(pool, sweep->plan, done, &git_error) == 0 || result < 0)
		return result;
	*err = git_error;
	return -1;
}

int sweep_tick(struct pool *pool, struct sweep *sweep, struct denials *done, struct error *err)
{
	const bool had_seen = sweep->has_seen;
	sweep->has_seen = !had_seen && sweep_finds(sweep);
	return had_seen ? sweep_files(pool, sweep, done, err) : 0;
}

void sweep_claim(struct pool *pool, struct sweep *sweep, struct strings *weaker)
{
	const struct plan *const plan = sweep->plan;
	const struct git_facts facts =
		git_gather_facts(pool, plan->policy, &plan->view, &plan->git);
	struct claim_inodes protected = { 0 };
	VECTOR_EACH(guard, &plan->view.guards)
		if (guard->kind != GUARD_WATCH && S_ISDIR(guard->info.st_mode))
			VECTOR_PUSH(pool, &protected, guard->info.st_ino);
	VECTOR_EACH(folder, &facts.writable) {
		const int fd = claim_folder(*folder, &protected);
		if (fd >= 0)
			VECTOR_PUSH(pool, &sweep->claims, fd);
		else if (errno != ENOTDIR)
			VECTOR_PUSH(pool, weaker,
				    pool_printf(pool,
						"another jail would trust a git filter that this "
						"one sets below %s, "
						"which cannot be locked: %s",
						*folder, strerror(errno)));
	}
}

/* It outlives a kill of its parent's whole process group, and holds none of the caller's pipes. */
static int back_up(const struct sweep *sweep, int parent_fd, int init_fd)
{
	AUTO_POOL struct pool pool = { 0 };
	sigset_t all;
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	setsid();
	/* It may last as long as a box, and the first call's secrets need not. */
	privs_forget_caller();
	struct VECTOR(int) kept = { 0 };
	VECTOR_PUSH(&pool, &kept, parent_fd);
	VECTOR_PUSH(&pool, &kept, init_fd);
	VECTOR_EACH(fd, &sweep->claims)
		VECTOR_PUSH(&pool, &kept, *fd);
	process_close_others(kept.items, kept.count);
	/* A pid namespace's init ends only after every other process in it. */
	TEMP_FAILURE_RETRY(poll(&(struct pollfd){ parent_fd, POLLIN, 0 }, 1, -1));
	TEMP_FAILURE_RETRY(poll(&(struct pollfd){ init_fd, POLLIN, 0 }, 1, -1));
	return sweep_run(&pool, sweep, &(struct denials){ 0 }, &(struct error){ 0 }) < 0;
}

int sweep_start_backup(struct sweep *sweep, pid_t init_pid, struct error *err)
{
	if (!plan_writes_host(sweep->plan))
		return 0;
	AUTO_CLOSE int parent_fd = (int)syscall(SYS_pidfd_open, getpid(), 0);
	AUTO_CLOSE int init_fd = parent_fd < 0 ? -1 : (int)syscall(SYS_pidfd_open, init_pid, 0);
	const pid_t pid = init_fd < 0 ? -1 : fork();
	if (pid == 0)
		_exit(back_up(sweep, parent_fd, init_fd));
	if (pid < 0)
		return error_set(err, errno,
				 "cannot start the process that cleans up after a kill");
	sweep->backup_pid = pid;
	return 0;
}

void sweep_close(struct sweep *sweep)
{
	if (sweep->backup_pid && kill(sweep->backup_pid, SIGKILL) == 0 &&
	    !process_may_leave_orphans())
		process_reap(sweep->backup_pid);
	sweep->backup_pid = 0;
	VECTOR_EACH(fd, &sweep->claims)
		fd_close(fd);
}
