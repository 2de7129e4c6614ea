/* Choosing a mechanism for each limit, and describing a limit that was reached. */
#include "limits/limits.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/path.h"
#include "limits/placement.h"
#include "policy/keys.h"

static struct cgroup_limits wanted_by(const struct policy *policy)
{
	return (struct cgroup_limits){ policy->limits.memory_bytes.value, policy->limits.pids.value,
				       policy->limits.millicpus.value };
}

static unsigned controllers_for(const struct cgroup_limits *max)
{
	return (max->memory_bytes != UNLIMITED ? CONTROLLER_MEMORY : 0U) |
	       (max->pids != UNLIMITED ? CONTROLLER_PIDS : 0U) |
	       (max->millicpus != UNLIMITED ? CONTROLLER_CPU : 0U);
}

static int create_in(struct pool *pool, struct limits *limits, const char *dir, struct error *err)
{
	struct cgroup_limits max = wanted_by(limits->policy);
	placement_clamp(pool, limits->own_cgroup, dir, &max);
	const int parent_fd = placement_open(dir, controllers_for(&max), err);
	if (parent_fd < 0 || cgroup_create(&limits->cgroup, parent_fd, &max, err) < 0)
		return -1;
	limits->effective = max;
	return 0;
}

static int create_in_given(struct pool *pool, struct limits *limits, const char *dir,
			   struct error *err)
{
	struct resolved resolved;
	if (path_absolute(pool, dir, &dir, err) < 0 ||
	    path_resolve(pool, dir, &resolved, err) < 0 ||
	    create_in(pool, limits, resolved.path, err) < 0)
		return -1;
	if (limits->cgroup.controllers || !controllers_for(&limits->effective))
		return 0;
	return error_set(err, 0, "%s gives its children no memory, pids or cpu controller", dir);
}

int limits_prepare(struct pool *pool, struct limits *limits, const struct policy *policy,
		   const char *dir, struct error *err)
{
	*limits = (struct limits){ .policy = policy,
				   .effective = wanted_by(policy),
				   .cgroup = CGROUP_NONE,
				   .watchdog.root_fd = -1,
				   .next_check_us = CLOCK_NEVER };
	disk_prepare(&limits->disk, policy->limits.disk_bytes.value);
	const bool is_unified = placement_is_unified();
	limits->own_cgroup = is_unified ? placement_of(pool, 0) : NULL;
	if (dir) {
		if (create_in_given(pool, limits, dir, err) == 0)
			return 0;
		error_add_context(err, "--cgroup");
		return error_fix(err,
				 "name a cgroup v2 folder that is delegated to you and holds no "
				 "process itself");
	}

	struct error *const why_not = &limits->why_no_cgroup;
	if (!limits->own_cgroup) {
		error_format(why_not, 0, "this host has no cgroup v2 at " PLACEMENT_ROOT);
		return 0;
	}
	error_format(why_not, 0, "no cgroup is delegated to this user");
	dir = placement_find(pool, limits->own_cgroup, controllers_for(&limits->effective));
	if (!dir || create_in(pool, limits, dir, why_not) < 0)
		limits->may_ask_systemd = placement_has_systemd();
	return 0;
}

bool limits_ask_systemd(struct pool *pool, struct limits *limits, pid_t init_pid)
{
	struct error *const why_not = &limits->why_no_cgroup;
	limits->may_ask_systemd = false;
	if (scope_start(pool, &limits->scope, init_pid, why_not) == 0 &&
	    create_in(pool, limits, limits->scope.dir, why_not) == 0 &&
	    scope_move(limits->cgroup.dir_fd, init_pid, why_not) == 0)
		return true;
	cgroup_remove(&limits->cgroup);
	scope_stop(&limits->scope);
	limits->effective = wanted_by(limits->policy);
	return false;
}

static const char *why_without(struct pool *pool, const struct limits *limits,
			       const char *controller)
{
	if (limits->cgroup.dir_fd < 0)
		return limits->why_no_cgroup.text;
	return pool_printf(pool, "the %s controller is not delegated", controller);
}

static enum mechanism choose(struct pool *pool, const struct limits *limits, const char *name,
			     uint64_t value, bool in_cgroup, struct strings *weaker)
{
	if (value == UNLIMITED)
		return MECHANISM_NONE;
	if (in_cgroup)
		return MECHANISM_CGROUP;
	VECTOR_PUSH(pool, weaker,
		    pool_printf(pool, "limits.%s is held by the watchdog, not a cgroup: %s", name,
				why_without(pool, limits, name)));
	return MECHANISM_WATCHDOG;
}

static int settle_cpus(struct pool *pool, struct limits *limits, struct strings *weaker,
		       struct error *err)
{
	const struct policy_number *const wanted = &limits->policy->limits.millicpus;
	if (limits->effective.millicpus == UNLIMITED)
		return 0;
	if (limits->cgroup.controllers & CONTROLLER_CPU)
		limits->mechanisms.cpus = MECHANISM_CGROUP;
	else if (wanted->value == UNLIMITED)
		VECTOR_PUSH(
			pool, weaker,
			"the caller's own CPU quota does not bind the jail: the cpu controller is "
			"not delegated");
	else
		return error_set(err, 0,
				 "%s: a CPU rate needs the cgroup v2 cpu controller: %s; use "
				 "--cpu-time instead, or see sbxrun doctor",
				 wanted->origin, why_without(pool, limits, "cpu"));
	return 0;
}

static int settle_disk(struct pool *pool, struct limits *limits, struct strings *weaker,
		       struct error *err)
{
	if (limits->disk.limit_bytes == UNLIMITED)
		return 0;
	limits->mechanisms.disk = MECHANISM_WATCHDOG;
	if (!limits->disk.volumes.count)
		return 0;
	VECTOR_PUSH(pool, weaker,
		    "limits.disk is held by the watchdog, so a job can pass it between two "
		    "samples: the kernel has no such bound for a folder");
	return disk_add_inner_mounts(&limits->disk, err);
}

int limits_settle(struct pool *pool, struct limits *limits, struct strings *weaker,
		  struct error *err)
{
	const struct policy *const policy = limits->policy;
	const unsigned has = limits->cgroup.controllers;
	struct mechanisms *const chosen = &limits->mechanisms;
	chosen->memory = choose(pool, limits, "memory", limits->effective.memory_bytes,
				has & CONTROLLER_MEMORY, weaker);
	/* Every cgroup counts CPU time, with or without the controller. */
	chosen->cpu_time = choose(pool, limits, "cpu-time", policy->limits.cpu_time_ms.value,
				  limits->cgroup.dir_fd >= 0, weaker);
	chosen->pids =
		choose(pool, limits, "pids", limits->effective.pids, has & CONTROLLER_PIDS, weaker);
	if (policy->limits.file_size_bytes.value != UNLIMITED)
		chosen->file_size = MECHANISM_RLIMIT;
	if (chosen->memory == MECHANISM_WATCHDOG)
		shared_begin(&limits->shared);
	if (settle_disk(pool, limits, weaker, err) < 0)
		return -1;
	if (limits->cgroup.may_swap)
		VECTOR_PUSH(pool, weaker,
			    "the jail can swap past limits.memory: the kernel does not account for "
			    "swap; boot it with swapaccount=1");
	return settle_cpus(pool, limits, weaker, err);
}

rlim_t limits_task_backstop(const struct policy *policy)
{
	const uint64_t pids = policy->limits.pids.value;
	return pids == UNLIMITED ? RLIM_INFINITY : pids + pids / 8 + 256;
}

const char *limits_describe(struct pool *pool, const struct limits *limits, enum limit_kind kind)
{
	if (kind == LIMIT_MEMORY && limits->killed_by_host)
		return "the host, or a cgroup above the jail, ran out of memory and the kernel "
		       "killed the jail; --memory cannot raise that";
	if (kind == LIMIT_DISK && limits->disk.filled)
		return pool_printf(pool,
				   "the job was about to fill the file system of %s; free some "
				   "space there, since --disk cannot raise that",
				   limits->disk.filled);

	const char *const name = limit_name(kind);
	const struct key *const key = key_find(pool_printf(pool, "limits.%s", name));
	const uint64_t wanted =
		((const struct policy_number *)key_field(key, limits->policy))->value;
	const uint64_t value = kind == LIMIT_MEMORY ? limits->effective.memory_bytes
			       : kind == LIMIT_PIDS ? limits->effective.pids
						    : wanted;
	const char *advice =
		limits->policy->box_dir
			? "a box's limits cannot be raised, so make a new one with a larger"
			: "raise it with";
	if (value < wanted)
		advice = "it is the limit of the caller's own cgroup, so raise it there, not with";
	else if (limits->policy->box_dir && (kind == LIMIT_TIME || kind == LIMIT_OUTPUT))
		advice = "raise it, up to the box's own, with";
	return pool_printf(pool, "%s limit of %s reached; %s %s", name,
			   units_format(pool, key->unit, value), advice, key->flag);
}

const char *limits_describe_own(struct pool *pool, const struct policy *policy,
				enum limit_kind kind)
{
	return limits_describe(
		pool, &(struct limits){ .policy = policy, .effective = wanted_by(policy) }, kind);
}

const char *limits_describe_thrashing(struct pool *pool, const struct limits *limits)
{
	if (!thrash_is_current(&limits->thrash, clock_now_us()))
		return NULL;
	return pool_printf(pool, "the job ran out of time while it thrashed: %s",
			   limits_describe(pool, limits, LIMIT_MEMORY));
}

void limits_release(struct limits *limits)
{
	cgroup_remove(&limits->cgroup);
	scope_stop(&limits->scope);
	watchdog_clear(&limits->watchdog);
	pool_free(&limits->shared.pool);
	disk_release(&limits->disk);
}
