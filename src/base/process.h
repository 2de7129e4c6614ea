/* Child processes and descriptors. */
#pragma once

#include <dirent.h>
#include <signal.h>
#include <stddef.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/pool.h"

/*
 * Runs entry(argument) in a child that shares this process's memory and descriptor table, and
 * returns its pid once it has called execve or ended; -1 with errno if it cannot start. `flags`
 * are more CLONE_* flags. The caller reaps it.
 */
pid_t process_borrow(int (*entry)(void *), void *argument, int flags);

/* fork(), with a child that is killed when this process ends. Flushes stdio first. */
pid_t process_fork_bound(void);

/* The programs that sbxrun runs outside a jail. They are installed beside it. */
#define GATE_PROGRAM "sbxrun-gate"
#define SCOPE_PROGRAM "sbxrun-scope"
#define IMPORT_PROGRAM "sbxrun-image"
#define SIBLING_PROGRAMS GATE_PROGRAM " " SCOPE_PROGRAM " " IMPORT_PROGRAM

/* Where this program was started from, also after an upgrade has replaced it; or NULL. */
const char *process_own_path(struct pool *pool, struct error *err);

/* The path of one of those, or NULL if it cannot be run. */
const char *process_sibling(struct pool *pool, const char *name, struct error *err);

/* `kind` is a name in /proc/PID/ns. */
int process_open_namespace(pid_t pid, const char *kind, struct error *err);

/* Waits for a child to end. Returns its wait status, or -1 with errno. */
int process_reap(pid_t pid);

/*
 * Whether a child that is about to end need not be waited for. A container's PID 1 may never reap
 * an orphan, and zombies would use up its pids.
 */
bool process_may_leave_orphans(void);

/* Closes every descriptor but these. Sorts `keep`, and ignores negative entries. */
int process_close_others(int *keep, size_t count);

/* The set of these signals, as in SIGNAL_SET(SIGTERM, SIGHUP). */
#define SIGNAL_SET(...) process_signal_set((const int[]){ __VA_ARGS__, 0 })
sigset_t process_signal_set(const int *numbers);

/* Leaves no signal ignored or blocked, which would survive execve. -1 with errno on failure. */
int process_reset_signals(void);

/* Makes `fd` the standard output, and closes every other descriptor. */
int process_keep_as_stdout(int fd);

/* Puts close-on-exec copies of `fd` at 0 to 2, so that nothing opened later lands there. */
int process_reserve_stdio(int fd);

/* The next pid in a listing of /proc, or 0 with errno as file_next_entry() leaves it. */
pid_t process_next_pid(DIR *dir);

/*
 * Sends a signal to every descendant of this process that /proc shows. Make the process a subreaper
 * first, or orphans get away. One that forks meanwhile can be missed, so repeat it to be sure.
 */
int process_signal_descendants(int number);

/* A wait status as a shell gives it: the exit code, or 128 plus the signal. */
int process_shell_status(int wait_status);
