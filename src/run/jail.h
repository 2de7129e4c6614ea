/*
 * A jail as its supervisor has it: the sandbox, and all that holds it from outside. That is its
 * limits, its gate, the watch on its guarded paths, and the sweep of what it has armed. A call in a
 * jail of its own and a box's daemon both use this.
 */
#pragma once

#include "landlock/walls.h"
#include "limits/limits.h"
#include "record/result.h"
#include "run/filter_broker.h"
#include "run/gate_broker.h"
#include "run/late_guard.h"
#include "run/net_hints.h"
#include "run/sweep.h"
#include "sandbox/sandbox.h"

struct jail {
	struct pool *pool;
	const struct policy *policy;
	struct plan plan;
	struct limits limits;
	struct sandbox sandbox;
	struct walls walls;		/* with jail.walls = landlock */
	struct gate_client_owner owner; /* to be set before jail_start() */
	bool may_lack_keys; /* likewise; the gate then refuses what needs a missing one */
	struct gate_client gate;
	struct gate_broker gate_broker; /* in place of that, with flow.mode = required */
	struct strings gate_environment;
	struct net_hints net_hints;
	struct sweep sweep;
	struct filter_broker broker;
	struct late_guards late_guards; /* only in a box */
	struct strings weaker;
	int caches_fd;		 /* keeps its caches from being removed, or -1 */
	int image_fd;		 /* keeps the image from being removed, or -1 */
	struct packet_fds watch; /* indexed by enum ready_fd, once init is ready */
	uint64_t next_watch_us, next_sweep_us;
	bool is_empty; /* a box in which nothing runs, so that a new file is the host's */
};

/* `add_interpreter` is needed for flow.mode = required. Always call jail_release() afterwards. */
int jail_plan(struct jail *jail, struct pool *pool, const struct policy *policy,
	      plan_extension *add_interpreter, struct trace *trace, struct error *err);

/* Starts init and lets it build the walls. A box's has no call. `cgroup_dir` may be NULL. */
int jail_start(struct jail *jail, const struct call *call, const char *cgroup_dir,
	       struct error *err);

/* If so, the job starts only after jail_watch(). With dataflow analysis each subjail has a gate. */
bool jail_has_own_gate(const struct jail *jail);

/* All but whether denials are reported, which only a started command knows. */
struct enforcement jail_enforcement(const struct jail *jail);

/* Takes over the descriptors of MESSAGE_READY, starts the checks, and connects the gate. */
int jail_watch(struct jail *jail, struct packet_fds *fds, struct error *err);

enum {
	JAIL_POLL_MOUNTS,
	JAIL_POLL_GATE,
	JAIL_POLL_QUESTIONS,
	JAIL_POLL_BROKER,
	JAIL_POLL_HINTS,
	JAIL_POLL_LIMITS = JAIL_POLL_HINTS + NET_HINTS_COUNT,
	JAIL_POLL_COUNT = JAIL_POLL_LIMITS + LIMITS_POLL_COUNT,
};

/* Call jail_check() when one of these descriptors is ready, or at the moment that it returns. */
uint64_t jail_poll(const struct jail *jail, struct pollfd *fds);

/* Makes the checks that are due. With `must_measure`, that of the limits is made in any case. */
int jail_check(struct jail *jail, const struct pollfd *fds, bool must_measure, enum limit_kind *hit,
	       struct error *err);

/* Returns once the owner has heard of all that the jail has tried on the network so far. */
void jail_flush_network(struct jail *jail);

/* Sets aside what the jail has armed, and tells the owner of each. */
int jail_sweep(struct jail *jail, struct error *err);

/* Kills the jail and waits for its end. Returns init's wait status, or -1. */
int jail_kill(struct jail *jail);

/* Fills in why init is gone, given its wait status or -1. Returns -1. */
int jail_explain_loss(int init_status, const char *when, struct error *err);

/* Call it once nothing in the jail can run. sandbox_close() may come later. */
void jail_release(struct jail *jail);
