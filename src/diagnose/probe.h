/*
 * selftest's probes. Each is harmless if it gets through, and runs twice: in a jail, and outside
 * one as its own control.
 */
#pragma once

#include "diagnose/fixture.h"

/* What in a policy lets a probe through on purpose. */
enum probe_right {
	RIGHT_NONE,
	RIGHT_READ,  /* the view shows `subject`: a host path, "~", or a path in the fixture */
	RIGHT_WRITE, /* the same, writable */
	RIGHT_TASK_WRITE,
	RIGHT_VARIABLE, /* env.keep has `subject` */
	RIGHT_HOST,	/* net.allow has the name `subject` */
	RIGHT_FETCH,	/* fetch.allow has anything */
	RIGHT_AI,	/* there is a route */
	RIGHT_SYSCALL,	/* syscalls.allow has `subject` */
};

struct probe {
	const char *name, *tries;
	/* Returns 0 if it got through, else an errno. NULL for a system call. */
	int (*attempt)(const struct fixture *fixture);
	enum probe_right right;
	const char *subject;
	/* A system call's number, and arguments so bad that it can have no effect. */
	long call[4];
};

/* For a row of a table: no policy lets this probe through. */
#define NEVER .right = RIGHT_NONE

/* Each ends with a NULL name. */
extern const struct probe probes_of_files[], probes_of_host[], probes_of_syscalls[];

struct probe_list VECTOR(const struct probe *);
struct probe_list probe_all(struct pool *pool);

/* Runs a probe in a child process. Returns 0 if it got through, an errno, or PROBE_BROKEN. */
enum {
	PROBE_BROKEN = 255
};
int probe_run(const struct probe *probe, const struct fixture *fixture);

/* 0 for a call that succeeded, else errno. */
int probe_errno(long result);

/* 0 if `path` is that very file. */
int probe_identify(const char *path, const struct stat *expected);

/* 0 if the file can be opened that way. */
int probe_open(const char *path, int flags);

/* The jobs that test limits: bounded, and harmless where no limit stops them. */
#define PROBE_JOB_BYTES (96 << 20)
#define PROBE_JOB_DISK_BYTES (3 << 20)
#define PROBE_JOB_TASKS 48
#define PROBE_JOB_MS 1000

/*
 * In the jail. With no job, reads a fixture from stdin and prints a "NAME ERRNO" line for each
 * probe. A job is the name of a limit. Returns the exit status.
 */
int probe_main(struct pool *pool, const char *job);
