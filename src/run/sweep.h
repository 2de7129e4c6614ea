/*
 * Cleans up after a jail that can write to the host: sets aside each new file of fs.autorun, and
 * disarms each new repository (git/disarm.h). Nothing is deleted.
 */
#pragma once

#include "plan/plan.h"
#include "record/result.h"

struct sweep {
	const struct plan *plan;
	bool has_seen;	  /* the last look found something, and left it for the next */
	pid_t backup_pid; /* see sweep_start_backup(); or 0 */
	struct VECTOR(int) claims;
};

/* Whether any of the missing files has appeared. */
bool sweep_finds(const struct sweep *sweep);

/* Whether a box can write a repository that it has not made. */
bool sweep_finds_repository(const struct sweep *sweep);

/*
 * Sets aside all that there is, and adds a denial for each. After a failure, which names what is
 * still armed, the rest has been set aside all the same.
 */
int sweep_run(struct pool *pool, const struct sweep *sweep, struct denials *done,
	      struct error *err);

/*
 * The same from time to time while the jail runs, but only for what the last call saw too: a
 * program that is just filling a new folder would fail if that were taken from under it.
 */
int sweep_tick(struct pool *pool, struct sweep *sweep, struct denials *done, struct error *err);

/* Before the jail runs: tells other jails what it can write (git/claim.h), until sweep_close(). */
void sweep_claim(struct pool *pool, struct sweep *sweep, struct strings *weaker);

/* Starts a process that waits for the jail's end and sweeps, should this process be killed. */
int sweep_start_backup(struct sweep *sweep, pid_t init_pid, struct error *err);

/* Ends that process. The caller is about to exit. */
void sweep_close(struct sweep *sweep);
