#include "run/hold.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "layers/layer.h"
#include "run/watch.h"

int hold_plan(struct hold *hold, struct pool *pool, const struct policy *policy,
	      struct trace *trace, struct error *err)
{
	*hold = (struct hold){ .pool = pool,
			       .policy = policy,
			       .trace = trace,
			       .limits.cgroup = CGROUP_NONE,
			       .jail = JAIL_NONE,
			       .gate = GATE_CLIENT_NONE,
			       .gate_broker = GATE_BROKER_NONE,
			       .broker = FILTER_BROKER_NONE,
			       .late_guards.namespace_fd = -1,
			       .sweep.plan = &hold->plan,
			       .next_sweep_us = CLOCK_NEVER,
			       .next_watch_us = CLOCK_NEVER };
	if (plan_make(pool, policy, trace, &hold->plan, err) < 0)
		return error_refuse(err);
	hold->gate.policy = policy;
	hold->gate.owner = &hold->owner;
	hold->plan.max_tasks = limits_task_backstop(policy);
	return 0;
}

static int create_jail(struct hold *hold, const struct call *call, struct error *err)
{
	struct limits *const limits = &hold->limits;
	if (jail_create(&hold->jail, &hold->plan, call, limits->cgroup.dir_fd, err) < 0) {
		if (limits->cgroup.dir_fd < 0 ||
		    (err->code != EACCES && err->code != ENOENT && err->code != EOPNOTSUPP))
			return -1;
		error_add_fix(err,
			      "to start a jail in that cgroup, sbxrun must be able to write "
			      "cgroup.procs in the nearest one that holds both; run it inside the "
			      "delegated tree");
		return error_refuse(err);
	}
	if (!limits->may_ask_systemd || limits_ask_systemd(hold->pool, limits, hold->jail.pid))
		return 0;
	jail_destroy(&hold->jail);
	jail_close(&hold->jail);
	return jail_create(&hold->jail, &hold->plan, call, -1, err);
}

/* The scratch folders are not among these: they count as memory. */
static int add_disk_places(struct hold *hold, struct error *err)
{
	VECTOR_EACH(entry, &hold->plan.view.entries) {
		const bool is_layer = entry->kind == ENTRY_LAYER;
		const bool is_direct =
			entry->kind == ENTRY_HOST && !entry->is_layered &&
			(S_ISDIR(entry->info.st_mode) || S_ISREG(entry->info.st_mode));
		const struct disk_place place = {
			.path = is_layer ? path_join(hold->pool, entry->source, LAYER_UPPER)
					 : entry->source,
			.is_private = is_layer || entry->is_own
		};
		if (entry->writable && (is_layer || is_direct) &&
		    disk_add_place(&hold->limits.disk, place, entry->info.st_dev, err) < 0)
			return -1;
	}
	return 0;
}

static int settle(struct hold *hold, struct error *err)
{
	struct strings *const weaker = &hold->weaker;
	*weaker = hold->plan.weaker;
	sweep_claim(hold->pool, &hold->sweep, weaker);
	if (add_disk_places(hold, err) < 0 ||
	    limits_settle(hold->pool, &hold->limits, weaker, err) < 0)
		return -1;
	if (!hold->policy->jail.strict.value || !weaker->count)
		return 0;
	error_format(err, 0, "--strict: %s", weaker->items[0]);
	for (size_t i = 1; i < weaker->count; i++)
		error_add_fix(err, "%s", weaker->items[i]);
	return error_fix(err, "see sbxrun doctor, or run without --strict");
}

static int open_gate(struct hold *hold, struct error *err)
{
	if (!policy_needs_gate(hold->policy))
		return 0;
	hold->gate.environment = &hold->gate_environment;
	if (gate_client_find_environment(hold->pool, hold->policy, &hold->gate_environment, err) <
	    0)
		return -1;
	if (!policy_is_flow(hold->policy))
		return gate_client_start(hold->pool, &hold->gate, err);
	hold->plan.gate_broker_fd =
		gate_broker_open(hold->pool, &hold->gate_broker, &hold->gate, err);
	return hold->plan.gate_broker_fd < 0 ? -1 : 0;
}

/* Before init is let go: from then on it soon closes its part of /proc to everyone. */
static int open_mount_namespace(struct hold *hold, struct error *err)
{
	const char *const path = pool_printf(hold->pool, "/proc/%d/ns/mnt", hold->jail.pid);
	hold->late_guards.namespace_fd = open(path, O_RDONLY | O_CLOEXEC);
	return hold->late_guards.namespace_fd < 0 ? error_set(err, errno, "cannot open %s", path)
						  : 0;
}

int hold_start(struct hold *hold, const struct call *call, const char *cgroup_dir,
	       struct error *err)
{
	struct stopwatch watch = trace_start(hold->trace, "supervisor");
	/* First, since it takes the longest to load. */
	if (open_gate(hold, err) < 0 ||
	    limits_prepare(hold->pool, &hold->limits, hold->policy, cgroup_dir, err) < 0)
		return error_refuse(err);
	trace_lap(&watch, "cgroup");
	if (create_jail(hold, call, err) < 0)
		return -1;
	trace_lap(&watch, "namespaces");
	fd_close(&hold->plan.gate_broker_fd);
	/* Only now, so that init has no copy of a key. A box's supervisor wipes the originals. */
	VECTOR_EACH(variable, &hold->gate_environment)
		*variable = pool_strdup(hold->pool, *variable);
	filter_broker_prepare(hold->pool, &hold->broker, &hold->plan, cgroup_dir);
	if (settle(hold, err) < 0)
		return error_refuse(err);
	if ((!call && open_mount_namespace(hold, err) < 0) ||
	    jail_release(&hold->jail, &hold->plan, err) < 0 ||
	    sweep_start_backup(&hold->sweep, hold->jail.pid, err) < 0)
		return -1;
	trace_lap(&watch, "id-maps");
	plan_release(&hold->plan);
	return 0;
}

struct enforcement hold_enforcement(const struct hold *hold)
{
	return (struct enforcement){
		.mechanisms = hold->limits.mechanisms,
		.landlock_abi = hold->plan.landlock_abi,
		.shows_git = hold->plan.git.is_shown,
		.has_private_git = hold->plan.git.is_private,
		.host_uid = hold->plan.identity.host_uid,
	};
}

int hold_watch(struct hold *hold, struct packet_fds *fds, struct error *err)
{
	hold->watch = *fds;
	fds->count = 0;
	limits_watch(&hold->limits, hold->watch.fds[READY_ROOT], hold->watch.fds[READY_SEGMENTS]);
	if (hold->plan.view.guards.count)
		hold->next_watch_us = 0;
	if (hold->plan.view.missing_autoruns.count)
		hold->next_sweep_us = clock_after_ms(clock_now_us(), WATCH_INTERVAL_MS);
	AUTO_CLOSE int network_fd = fd_take(&hold->watch.fds[READY_NETWORK]);
	if (!hold->gate.pid)
		return 0;
	if (gate_client_connect(&hold->gate, network_fd, err) < 0) {
		error_in_step(err, "gate");
		return error_refuse(err);
	}
	return channel_send(hold->jail.channel_fd, &(struct message){ .kind = MESSAGE_GO }, NULL,
			    err);
}

void hold_poll(const struct hold *hold, struct pollfd *fds)
{
	for (size_t i = 0; i < HOLD_POLL_COUNT; i++)
		fds[i] = (struct pollfd){ .fd = -1 };
	if (!hold)
		return;
	if (hold->watch.count && hold->plan.view.guards.count)
		fds[HOLD_POLL_MOUNTS] =
			(struct pollfd){ hold->watch.fds[READY_MOUNTS], POLLPRI, 0 };
	if (hold->watch.count)
		fds[HOLD_POLL_GATE] =
			(struct pollfd){ hold->gate_broker.leases ? hold->gate_broker.poll_fd
								  : hold->gate.fd,
					 POLLIN, 0 };
	if (hold->watch.count)
		fds[HOLD_POLL_BROKER] = (struct pollfd){ hold->broker.socket_fd, POLLIN, 0 };
	limits_poll(&hold->limits, fds + HOLD_POLL_LIMITS);
}

uint64_t hold_wake_us(const struct hold *hold)
{
	return clock_earlier(clock_earlier(hold->next_watch_us, hold->limits.next_check_us),
			     hold->is_empty ? CLOCK_NEVER : hold->next_sweep_us);
}

static int sweep_and_tell(struct hold *hold, bool is_tick, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	struct denials done = { 0 };
	int result = is_tick ? sweep_tick(&pool, &hold->sweep, &done, err)
			     : sweep_run(&pool, &hold->sweep, &done, err);
	VECTOR_EACH(denial, &done) {
		hold->owner.deny(hold->owner.context, denial);
		if (hold->owner.audit && audit_write(hold->owner.audit, "aside", denial->what,
						     false, denial->hint, err) < 0)
			result = -1;
	}
	return result;
}

int hold_sweep(struct hold *hold, struct error *err)
{
	return sweep_and_tell(hold, false, err);
}

int hold_check(struct hold *hold, const struct pollfd *fds, enum hold_depth depth,
	       enum limit_kind *hit, struct error *err)
{
	const uint64_t now_us = clock_now_us();
	const bool mounts_changed =
		fds[HOLD_POLL_MOUNTS].revents &&
		!late_guards_explain(&hold->late_guards, hold->watch.fds[READY_MOUNTS]);
	if (fds[HOLD_POLL_GATE].revents) {
		gate_client_pump(&hold->gate);
		gate_broker_pump(&hold->gate_broker);
	}
	if (fds[HOLD_POLL_BROKER].revents)
		filter_broker_start(&hold->broker);
	if (mounts_changed || now_us >= hold->next_watch_us) {
		hold->next_watch_us = clock_after_ms(now_us, WATCH_INTERVAL_MS);
		if (watch_check(&hold->plan.view, mounts_changed, err) < 0)
			return -1;
	}
	if (!hold->is_empty && now_us >= hold->next_sweep_us) {
		hold->next_sweep_us = clock_after_ms(now_us, WATCH_INTERVAL_MS);
		if (sweep_and_tell(hold, true, err) < 0)
			return -1;
	}

	bool is_due = depth == HOLD_ALL || now_us >= hold->limits.next_check_us;
	for (size_t i = 0; i < LIMITS_POLL_COUNT; i++)
		is_due |= fds[HOLD_POLL_LIMITS + i].revents != 0;
	if (is_due)
		return limits_check(&hold->limits, hit, err);
	return depth == HOLD_KNOWN ? limits_check_known(&hold->limits, hit, err) : 0;
}

int hold_kill(struct hold *hold)
{
	/* It would keep the mounts alive. */
	fd_close(&hold->late_guards.namespace_fd);
	cgroup_kill(&hold->limits.cgroup);
	return jail_destroy(&hold->jail);
}

int hold_explain_loss(int init_status, const char *when, struct error *err)
{
	if (init_status >= 0 && WIFSIGNALED(init_status) && WTERMSIG(init_status) != SIGKILL)
		return error_set(err, 0, "init: it died of signal %d%s", WTERMSIG(init_status),
				 when);
	return error_set(err, 0, "init: it was killed or lost its channel%s", when);
}

void hold_release(struct hold *hold)
{
	plan_release(&hold->plan);
	sweep_close(&hold->sweep);
	fd_close(&hold->late_guards.namespace_fd);
	gate_client_stop(&hold->gate);
	gate_broker_close(&hold->gate_broker);
	filter_broker_stop(&hold->broker);
	packet_close_fds(&hold->watch);
	limits_release(&hold->limits);
}
