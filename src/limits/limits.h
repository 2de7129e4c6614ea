/*
 * The limits on a whole tree's memory, tasks, CPU and disk. A cgroup enforces them where there is
 * one, and otherwise the watchdog. Call the functions in the order in which they stand here.
 */
#pragma once

#include <poll.h>
#include <sys/resource.h>

#include "limits/cgroup.h"
#include "limits/disk.h"
#include "limits/scope.h"
#include "limits/watchdog_memory.h"
#include "policy/limit.h"
#include "policy/policy.h"

struct limits {
	const struct policy *policy;
	struct cgroup_limits effective; /* the policy's, lowered to the caller's own */
	struct mechanisms mechanisms;
	const char *own_cgroup;
	bool may_ask_systemd;
	struct error why_no_cgroup;
	struct cgroup cgroup;
	struct cgroup_reading reading;
	struct scope scope;
	struct watchdog watchdog;
	struct shared_history shared;
	struct disk disk; /* add its places before limits_settle() */
	struct usage usage;
	uint64_t earlier_cpu_us; /* used by the box's earlier runs; less than the limit */
	uint64_t
		uncounted_cpu_us; /* the part of `usage` that came before the limit's count began */
	uint64_t next_check_us;
};

/* Makes the jail's cgroup below `dir`. If that is NULL, it looks for a place, and may find none. */
int limits_prepare(struct pool *pool, struct limits *limits, const struct policy *policy,
		   const char *dir, struct error *err);

/*
 * Call it if `may_ask_systemd` is set, to put init in a cgroup in a new systemd scope. If it
 * returns false, that init must not be used.
 */
bool limits_ask_systemd(struct pool *pool, struct limits *limits, pid_t init_pid);

/* Chooses the mechanism for each limit, and refuses a limit that none can enforce. */
int limits_settle(struct pool *pool, struct limits *limits, struct strings *weaker,
		  struct error *err);

/* The jail's RLIMIT_NPROC. It is so far above limits.pids that the watchdog usually acts first. */
rlim_t limits_task_backstop(const struct policy *policy);

/* Starts the checks, once the jail is built. The descriptors are borrowed. */
void limits_watch(struct limits *limits, int root_fd, int segments_fd);

/* limits_check() is due when one of these descriptors is ready, or at `next_check_us`. */
enum {
	LIMITS_POLL_COUNT = 2
};
void limits_poll(const struct limits *limits, struct pollfd *fds);

/* Measures the tree. `hit` is the limit that it has passed, if any. */
int limits_check(struct limits *limits, enum limit_kind *hit, struct error *err);

/* The last check, once the tree has ended and only counters and stored memory are left. */
int limits_check_ended(struct limits *limits, enum limit_kind *hit, struct error *err);

/* One line that names the limit, its value and the way to raise it. */
const char *limits_describe(struct pool *pool, const struct limits *limits, enum limit_kind kind);

/* The same line for a limit that comes from the policy alone, with no jail to ask. */
const char *limits_describe_own(struct pool *pool, const struct policy *policy,
				enum limit_kind kind);

/* If the job has just been thrashing, the line for a run that ends for lack of time; else NULL. */
const char *limits_describe_thrashing(struct pool *pool, const struct limits *limits);

/* Whether init must be reaped before limits_release(), which then removes its cgroup. */
bool limits_outlast_init(const struct limits *limits);

void limits_release(struct limits *limits);
