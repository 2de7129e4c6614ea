/* A jail and what holds it from outside: its limits, its gate, and the watch on its guarded paths.
 */
#pragma once

#include "limits/limits.h"
#include "record/result.h"
#include "run/filter_broker.h"
#include "run/gate_broker.h"
#include "run/late_guard.h"
#include "run/sweep.h"
#include "sandbox/channel.h"
#include "sandbox/sandbox.h"

struct hold {
	struct pool *pool;
	const struct policy *policy;
	struct trace *trace;
	struct plan plan;
	struct limits limits;
	struct jail jail;
	struct gate_client_owner owner; /* to be set before the start, like plan.interpret */
	struct gate_client gate;
	struct gate_broker gate_broker; /* in place of that, with flow.mode = required */
	struct strings gate_environment;
	struct sweep sweep;
	struct filter_broker broker;
	struct late_guards late_guards; /* only in a box */
	struct strings weaker;
	struct packet_fds watch; /* indexed by enum ready_fd, once init is ready */
	uint64_t next_watch_us, next_sweep_us;
	bool is_empty; /* a box in which nothing runs, so that a new file is the host's */
};

/* After it, also on failure, call hold_release(). */
int hold_plan(struct hold *hold, struct pool *pool, const struct policy *policy,
	      struct trace *trace, struct error *err);

/* Starts init and lets it go. With no call it is a box's. `cgroup_dir` may be NULL. */
int hold_start(struct hold *hold, const struct call *call, const char *cgroup_dir,
	       struct error *err);

/* All but whether denials are reported, which only a started command knows. */
struct enforcement hold_enforcement(const struct hold *hold);

/* Takes over the descriptors of MESSAGE_READY, starts the checks, and connects the gate. */
int hold_watch(struct hold *hold, struct packet_fds *fds, struct error *err);

enum {
	HOLD_POLL_MOUNTS,
	HOLD_POLL_GATE,
	HOLD_POLL_BROKER,
	HOLD_POLL_LIMITS,
	HOLD_POLL_COUNT = HOLD_POLL_LIMITS + LIMITS_POLL_COUNT,
};

/* Call hold_check() when one of these is ready, or at hold_wake_us(). With NULL there are none. */
void hold_poll(const struct hold *hold, struct pollfd *fds);
uint64_t hold_wake_us(const struct hold *hold);

/* How much of the tree to measure even if that is not due. */
enum hold_depth {
	HOLD_NOTHING,
	HOLD_KNOWN, /* as limits_check_known() */
	HOLD_ALL,
};

/* Makes the checks that are due. */
int hold_check(struct hold *hold, const struct pollfd *fds, enum hold_depth depth,
	       enum limit_kind *hit, struct error *err);

/* Sets aside what the jail has armed, and tells the owner of each. */
int hold_sweep(struct hold *hold, struct error *err);

/* Kills the jail and waits for its end. Returns init's wait status, or -1. */
int hold_kill(struct hold *hold);

/* Fills in why init is gone, given its wait status or -1. Returns -1. */
int hold_explain_loss(int init_status, const char *when, struct error *err);

/* Once nothing in the jail can run. jail_close() may come later. */
void hold_release(struct hold *hold);
