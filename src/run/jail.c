#include "run/jail.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/process.h"
#include "layers/layer.h"
#include "plan/walls.h"
#include "run/authority.h"
#include "run/watch.h"

int jail_plan(struct jail *jail, struct pool *pool, const struct policy *policy,
	      plan_extension *add_interpreter, struct trace *trace, struct error *err)
{
	*jail = (struct jail){ .pool = pool,
			       .policy = policy,
			       .limits.cgroup = CGROUP_NONE,
			       .limits.scope = SCOPE_NONE,
			       .sandbox = SANDBOX_NONE,
			       .walls = WALLS_NONE,
			       .gate = GATE_CLIENT_NONE,
			       .gate_broker = GATE_BROKER_NONE,
			       .net_hints = NET_HINTS_NONE,
			       .broker = FILTER_BROKER_NONE,
			       .late_guards.namespace_fd = -1,
			       .caches_fd = -1,
			       .image_fd = -1,
			       .sweep.plan = &jail->plan,
			       .next_sweep_us = CLOCK_NEVER,
			       .next_watch_us = CLOCK_NEVER };
	if (plan_make(pool, policy, trace, &jail->plan, err) < 0)
		return error_refuse(err);
	jail->caches_fd = fd_take(&jail->plan.caches.store.fd);
	jail->image_fd = fd_take(&jail->plan.image.lock_fd);
	jail->gate.policy = policy;
	jail->gate.owner = &jail->owner;
	jail->plan.spec.tasks = limits_task_backstop(policy);
	if (!policy_is_flow(policy))
		return 0;
	if (!add_interpreter)
		return error_set(err, 0, "this call cannot run with flow.mode = required");
	add_interpreter(&jail->plan);
	return 0;
}

static int create_landlock_walls(struct jail *jail, const struct call *call, struct error *err)
{
	struct plan *const plan = &jail->plan;
	struct limits *const limits = &jail->limits;
	struct walls_options options = walls_options_of(&plan->view);
	struct stat info;
	if (limits->cgroup.controllers & CONTROLLER_PIDS)
		options.most_tasks = UINT64_MAX;
	plan->spec.tasks = walls_task_backstop(plan->spec.tasks);
	if (walls_create(jail->pool, &jail->walls, &jail->sandbox, &plan->spec, &options, call,
			 limits->cgroup.dir_fd, err) < 0)
		return -1;
	limits->watchdog.keeper = jail->sandbox.pid;
	limits->watchdog.most_tasks = limits->effective.pids;
	const char *const dir = jail->walls.private_dir;
	if (limits->cgroup.dir_fd < 0)
		walls_note_scratch(jail->pool, dir, &plan->weaker);
	/* Anew, since the copy of the task dir is not the job's doing. */
	disk_prepare(&limits->disk, jail->policy->limits.disk_bytes.value);
	if (stat(dir, &info) < 0)
		error_format(err, errno, "cannot use %s", dir);
	else if (disk_add_place(&limits->disk, (struct disk_place){ dir, .is_private = true },
				info.st_dev, err) == 0)
		return 0;
	/* The keeper removes it once the monitor has failed, whose own message says why. */
	return err->code == ENOENT ? 0 : -1;
}

static int create_sandbox(struct jail *jail, const struct call *call, struct error *err)
{
	const struct plan *const plan = &jail->plan;
	struct limits *const limits = &jail->limits;
	if (policy_has_landlock_walls(jail->policy))
		return create_landlock_walls(jail, call, err);
	if (sandbox_create(&jail->sandbox, &plan->spec, &plan->hooks, call, limits->cgroup.dir_fd,
			   err) < 0) {
		if (limits->cgroup.dir_fd < 0 ||
		    (err->code != EACCES && err->code != ENOENT && err->code != EOPNOTSUPP))
			return -1;
		error_add_fix(err,
			      "to start a jail in that cgroup, sbxrun must be able to write "
			      "cgroup.procs in the nearest one that holds both; run it inside the "
			      "delegated tree");
		return error_refuse(err);
	}
	if (!limits->may_ask_systemd || limits_ask_systemd(jail->pool, limits, jail->sandbox.pid))
		return 0;
	sandbox_destroy(&jail->sandbox);
	sandbox_close(&jail->sandbox);
	return sandbox_create(&jail->sandbox, &plan->spec, &plan->hooks, call, -1, err);
}

/* The scratch folders are not among these: they count as memory. */
static int add_disk_places(struct jail *jail, struct error *err)
{
	VECTOR_EACH(entry, &jail->plan.view.entries) {
		const bool is_layer = entry->kind == ENTRY_LAYER;
		const bool is_direct =
			entry->kind == ENTRY_HOST && !entry->is_layered &&
			(S_ISDIR(entry->info.st_mode) || S_ISREG(entry->info.st_mode));
		const struct disk_place place = {
			.path = is_layer && !entry->is_bare
					? path_join(jail->pool, entry->source, LAYER_UPPER)
					: entry->source,
			.is_private = is_layer || (entry->is_own && !entry->is_cache)
		};
		if (entry->writable && (is_layer || is_direct) &&
		    disk_add_place(&jail->limits.disk, place, entry->info.st_dev, err) < 0)
			return -1;
	}
	return 0;
}

static int settle(struct jail *jail, struct error *err)
{
	struct strings *const weaker = &jail->weaker;
	*weaker = jail->plan.weaker;
	sweep_claim(jail->pool, &jail->sweep, weaker);
	if (add_disk_places(jail, err) < 0 ||
	    limits_settle(jail->pool, &jail->limits, weaker, err) < 0)
		return -1;
	if (!jail->policy->jail.strict.value || !weaker->count)
		return 0;
	error_format(err, 0, "--strict: %s", weaker->items[0]);
	for (size_t i = 1; i < weaker->count; i++)
		error_add_fix(err, "%s", weaker->items[i]);
	return error_fix(err, "see sbxrun doctor, or run without --strict");
}

static int open_gate(struct jail *jail, struct error *err)
{
	if (!policy_needs_gate(jail->policy))
		return 0;
	jail->gate.environment = &jail->gate_environment;
	if (gate_client_find_environment(jail->pool, jail->policy, jail->may_lack_keys,
					 &jail->gate_environment, err) < 0)
		return -1;
	if (gate_client_prepare(jail->pool, &jail->gate, err) < 0)
		return -1;
	if (authority_make(jail->pool, &jail->plan, &jail->gate.identity_fd, err) < 0)
		return -1;
	if (!policy_is_flow(jail->policy))
		return jail->gate.starts_early ? gate_client_start(jail->pool, &jail->gate, err)
					       : 0;
	jail->plan.gate_broker_fd =
		gate_broker_open(jail->pool, &jail->gate_broker, &jail->gate, err);
	VECTOR_PUSH(jail->pool, &jail->plan.spec.kept_fds, jail->plan.gate_broker_fd);
	return jail->plan.gate_broker_fd < 0 ? -1 : 0;
}

static int open_questions(struct jail *jail, bool is_box, struct error *err)
{
	const struct policy *const policy = jail->policy;
	if (!policy->net.ask.count)
		return 0;
	jail->owner.questions = questions_open(jail->pool, policy, jail->owner.audit,
					       is_box ? policy->box_dir : NULL, err);
	return jail->owner.questions ? 0 : -1;
}

bool jail_has_own_gate(const struct jail *jail)
{
	return policy_needs_gate(jail->policy) && !policy_is_flow(jail->policy);
}

/* The job starts at the last "go": once its backup is there, and its gate if it has one. */
static int release(struct jail *jail, bool is_box, struct error *err)
{
	const struct sandbox *const sandbox = &jail->sandbox;
	/* Before init is let go: from then on it soon closes its part of /proc to everyone. */
	if (is_box &&
	    (jail->late_guards.namespace_fd = process_open_namespace(sandbox->pid, "mnt", err)) < 0)
		return -1;
	if ((policy_has_landlock_walls(jail->policy)
		     ? walls_release(sandbox, err)
		     : sandbox_release(sandbox, &jail->plan.spec, err)) < 0 ||
	    sweep_start_backup(&jail->sweep, sandbox->pid, err) < 0)
		return -1;
	return jail_has_own_gate(jail) ? 0 : channel_send_go(sandbox->channel_fd, NULL, err);
}

int jail_start(struct jail *jail, const struct call *call, const char *cgroup_dir,
	       struct error *err)
{
	struct stopwatch watch = trace_start(jail->plan.spec.trace, "supervisor");
	/* First, since a gate that starts early takes the longest to load. */
	if (open_gate(jail, err) < 0 || open_questions(jail, !call, err) < 0 ||
	    limits_prepare(jail->pool, &jail->limits, jail->policy, cgroup_dir, err) < 0)
		return error_refuse(err);
	trace_lap(&watch, "cgroup");
	if (create_sandbox(jail, call, err) < 0)
		return -1;
	trace_lap(&watch, "namespaces");
	fd_close(&jail->plan.gate_broker_fd);
	/* Only now, so that init has no copy of a key. A box's daemon wipes the originals. */
	VECTOR_EACH(variable, &jail->gate_environment)
		*variable = pool_strdup(jail->pool, *variable);
	filter_broker_prepare(jail->pool, &jail->broker, &jail->plan, cgroup_dir);
	if (settle(jail, err) < 0)
		return error_refuse(err);
	if (overlay_claim(&jail->plan.overlay, jail->sandbox.pid, err) < 0)
		return error_in_step(err, "layers");
	if (release(jail, !call, err) < 0)
		return -1;
	trace_lap(&watch, "release");
	plan_release(&jail->plan);
	return 0;
}

struct enforcement jail_enforcement(const struct jail *jail)
{
	return (struct enforcement){
		.mechanisms = jail->limits.mechanisms,
		.landlock_abi = jail->plan.spec.landlock_abi,
		.shows_git = jail->plan.git.is_shown,
		.has_private_git = jail->plan.git.is_private,
		.host_uid = jail->plan.identity.ids.host_uid,
	};
}

int jail_watch(struct jail *jail, struct packet_fds *fds, struct error *err)
{
	jail->watch = *fds;
	fds->count = 0;
	limits_watch(&jail->limits, jail->watch.fds[READY_ROOT], jail->watch.fds[READY_SEGMENTS]);
	if (jail->plan.view.guards.count)
		jail->next_watch_us = 0;
	if (jail->plan.view.missing_autoruns.count)
		jail->next_sweep_us = clock_after_ms(clock_now_us(), WATCH_INTERVAL_MS);

	int *const ready = jail->watch.fds;
	const bool has_gate = jail_has_own_gate(jail);
	AUTO_CLOSE int network_fd = fd_take(&ready[READY_NETWORK]);
	const int resolver_fd = fd_take(&ready[READY_RESOLVER]);
	jail->net_hints = (struct net_hints){ .pool = jail->pool,
					      .gate = &jail->gate,
					      .fds = { has_gate ? -1 : resolver_fd,
						       fd_take(&ready[READY_TCP]),
						       fd_take(&ready[READY_TCP_IPV6]) } };
	if (!has_gate)
		return 0;
	if (gate_client_connect(&jail->gate, fd_take(&network_fd), resolver_fd, err) < 0) {
		error_in_step(err, "gate");
		return error_refuse(err);
	}
	return channel_send_go(jail->sandbox.channel_fd, NULL, err);
}

uint64_t jail_poll(const struct jail *jail, struct pollfd *fds)
{
	for (size_t i = 0; i < JAIL_POLL_LIMITS; i++)
		fds[i] = (struct pollfd){ -1, POLLIN, 0 };
	if (jail->watch.count && jail->plan.view.guards.count)
		fds[JAIL_POLL_MOUNTS] =
			(struct pollfd){ jail->watch.fds[READY_MOUNTS], POLLPRI, 0 };
	if (jail->watch.count) {
		fds[JAIL_POLL_GATE].fd =
			jail->gate_broker.leases ? jail->gate_broker.poll_fd : jail->gate.fd;
		fds[JAIL_POLL_QUESTIONS].fd = questions_fd(jail->owner.questions);
		fds[JAIL_POLL_BROKER].fd = jail->broker.socket_fd;
	}
	net_hints_poll(&jail->net_hints, fds + JAIL_POLL_HINTS);
	limits_poll(&jail->limits, fds + JAIL_POLL_LIMITS);
	return clock_earlier(clock_earlier(jail->next_watch_us, jail->limits.next_check_us),
			     jail->is_empty ? CLOCK_NEVER : jail->next_sweep_us);
}

static int sweep_and_tell(struct jail *jail, bool is_tick, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	struct denials done = { 0 };
	int result = is_tick ? sweep_tick(&pool, &jail->sweep, &done, err)
			     : sweep_run(&pool, &jail->sweep, &done, err);
	VECTOR_EACH(denial, &done) {
		jail->owner.deny(jail->owner.context, denial);
		if (jail->owner.audit && audit_write(jail->owner.audit, "aside", denial->what,
						     false, denial->hint, err) < 0)
			result = -1;
	}
	return result;
}

int jail_sweep(struct jail *jail, struct error *err)
{
	return sweep_and_tell(jail, false, err);
}

int jail_check(struct jail *jail, const struct pollfd *fds, bool must_measure, enum limit_kind *hit,
	       struct error *err)
{
	const uint64_t now_us = clock_now_us();
	const bool mounts_changed =
		fds[JAIL_POLL_MOUNTS].revents &&
		!late_guards_explain(&jail->late_guards, jail->watch.fds[READY_MOUNTS]);
	if (fds[JAIL_POLL_GATE].revents) {
		gate_client_pump(&jail->gate);
		gate_broker_pump(&jail->gate_broker);
		if (gate_client_is_pestered(&jail->owner)) {
			*hit = LIMIT_BUDGET;
			return 0;
		}
	}
	if (fds[JAIL_POLL_QUESTIONS].revents)
		questions_pump(jail->owner.questions);
	net_hints_pump(&jail->net_hints, fds + JAIL_POLL_HINTS);
	if (fds[JAIL_POLL_BROKER].revents)
		filter_broker_start(&jail->broker);
	if (mounts_changed || now_us >= jail->next_watch_us) {
		jail->next_watch_us = clock_after_ms(now_us, WATCH_INTERVAL_MS);
		if (watch_check(&jail->plan.view, mounts_changed, err) < 0)
			return -1;
	}
	if (!jail->is_empty && now_us >= jail->next_sweep_us) {
		jail->next_sweep_us = clock_after_ms(now_us, WATCH_INTERVAL_MS);
		if (sweep_and_tell(jail, true, err) < 0)
			return -1;
	}

	bool is_due = must_measure || now_us >= jail->limits.next_check_us;
	for (size_t i = 0; i < LIMITS_POLL_COUNT; i++)
		is_due |= fds[JAIL_POLL_LIMITS + i].revents != 0;
	return is_due ? limits_check(&jail->limits, hit, err) : 0;
}

void jail_flush_network(struct jail *jail)
{
	gate_client_flush(&jail->gate);
	net_hints_flush(&jail->net_hints);
}

int jail_kill(struct jail *jail)
{
	/* It would keep the mounts alive. */
	fd_close(&jail->late_guards.namespace_fd);
	cgroup_kill(&jail->limits.cgroup);
	if (policy_has_landlock_walls(jail->policy))
		return walls_destroy(&jail->walls, &jail->sandbox);
	return sandbox_destroy(&jail->sandbox);
}

int jail_explain_loss(int init_status, const char *when, struct error *err)
{
	if (init_status >= 0 && WIFSIGNALED(init_status) && WTERMSIG(init_status) != SIGKILL)
		return error_set(err, 0, "init: it died of signal %d%s", WTERMSIG(init_status),
				 when);
	return error_set(err, 0, "init: it was killed or lost its channel%s", when);
}

void jail_release(struct jail *jail)
{
	plan_release(&jail->plan);
	fd_close(&jail->caches_fd);
	fd_close(&jail->image_fd);
	sweep_close(&jail->sweep);
	fd_close(&jail->late_guards.namespace_fd);
	gate_client_stop(&jail->gate);
	gate_broker_close(&jail->gate_broker);
	questions_close(jail->owner.questions);
	fd_close(&jail->gate.program_fd);
	net_hints_close(&jail->net_hints);
	fd_close(&jail->gate.identity_fd);
	filter_broker_stop(&jail->broker);
	packet_close_fds(&jail->watch);
	limits_release(&jail->limits);
}
