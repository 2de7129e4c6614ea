#include "limits/limits.h"

#include <sys/sysinfo.h>

#include "base/amount.h"
#include "base/clock.h"
#include "base/path.h"
#include "policy/keys.h"
#include "policy/profile.h"

enum {
	FIRST_CHECK_US = 10000,
	SHORTEST_WAIT_US = 5000,
	LONGEST_SAMPLE_WAIT_US = 250000,
	LONGEST_WAIT_US = 60000000,
	/* How fast a runaway job is assumed to grow. */
	BYTES_PER_US = 4000,
	US_PER_TASK = 100,
	/* Sampling takes at most this share of a core: 1/10 near a limit, 1/200 far from all. */
	NEAR_DUTY = 10,
	FAR_DUTY = 200,
};

static struct cgroup_limits wanted_by(const struct policy *policy)
{
	return (struct cgroup_limits){ policy->limits.memory_bytes.value, policy->limits.pids.value,
				       policy->limits.millicpus.value };
}

static int create_in(struct pool *pool, struct limits *limits, const char *dir, struct error *err)
{
	return cgroup_create(pool, &limits->cgroup, dir, limits->own_cgroup, &limits->effective,
			     err);
}

static int create_in_given(struct pool *pool, struct limits *limits, const char *dir,
			   struct error *err)
{
	struct resolved resolved;
	if (path_absolute(pool, dir, &dir, err) < 0 ||
	    path_resolve(pool, dir, &resolved, err) < 0 ||
	    create_in(pool, limits, resolved.path, err) < 0)
		return -1;
	if (limits->cgroup.controllers || !cgroup_controllers_for(&limits->effective))
		return 0;
	return error_set(err, 0, "%s gives its children no memory, pids or cpu controller", dir);
}

int limits_prepare(struct pool *pool, struct limits *limits, const struct policy *policy,
		   const char *dir, struct error *err)
{
	*limits = (struct limits){ .policy = policy,
				   .effective = wanted_by(policy),
				   .cgroup = CGROUP_NONE,
				   .scope = SCOPE_NONE,
				   .watchdog.root_fd = -1,
				   .next_check_us = CLOCK_NEVER };
	disk_prepare(&limits->disk, policy->limits.disk_bytes.value);
	limits->own_cgroup = cgroup_is_unified() ? cgroup_of(pool, 0) : NULL;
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
		error_format(why_not, 0, "this host has no cgroup v2 at " CGROUP_ROOT);
		return 0;
	}
	error_format(why_not, 0, "no cgroup is delegated to this user");
	dir = cgroup_find_parent(pool, limits->own_cgroup,
				 cgroup_controllers_for(&limits->effective));
	if ((dir && create_in(pool, limits, dir, why_not) == 0) || !cgroup_has_systemd() ||
	    (scope_find(pool, &limits->scope, limits->own_cgroup) &&
	     create_in(pool, limits, limits->scope.dir, why_not) == 0))
		return 0;
	scope_stop(&limits->scope);
	limits->may_ask_systemd = true;
	return 0;
}

bool limits_ask_systemd(struct pool *pool, struct limits *limits, pid_t init_pid)
{
	struct error *const why_not = &limits->why_no_cgroup;
	limits->may_ask_systemd = false;
	if (scope_start(pool, &limits->scope, limits->own_cgroup, init_pid, why_not) == 0 &&
	    create_in(pool, limits, limits->scope.dir, why_not) == 0 &&
	    cgroup_write(limits->cgroup.dir_fd, "cgroup.procs", (uint64_t)init_pid, why_not) == 0)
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
		watchdog_begin_memory(&limits->shared);
	if (limits->disk.limit_bytes != UNLIMITED)
		chosen->disk = MECHANISM_WATCHDOG;
	if (chosen->disk != MECHANISM_NONE && limits->disk.volumes.count) {
		VECTOR_PUSH(pool, weaker,
			    "limits.disk is held by the watchdog, so a job can pass it between two "
			    "samples: the kernel has no such bound for a folder");
		if (disk_add_inner_mounts(&limits->disk, err) < 0)
			return -1;
	}
	if (limits->cgroup.may_swap)
		VECTOR_PUSH(pool, weaker,
			    "the jail can swap past limits.memory: the kernel does not account for "
			    "swap; boot it with swapaccount=1");

	if (limits->effective.millicpus == UNLIMITED)
		return 0;
	if (has & CONTROLLER_CPU)
		chosen->cpus = MECHANISM_CGROUP;
	else if (policy->limits.millicpus.value == UNLIMITED)
		VECTOR_PUSH(pool, weaker,
			    "the caller's own CPU quota does not bind the jail: the cpu "
			    "controller is not delegated");
	else
		return error_set(err, 0,
				 "%s: a CPU rate needs the cgroup v2 cpu controller: %s; use "
				 "--cpu-time instead, or see sbxrun doctor",
				 policy->limits.millicpus.origin, why_without(pool, limits, "cpu"));
	return 0;
}

rlim_t limits_task_backstop(const struct policy *policy)
{
	const uint64_t pids = policy->limits.pids.value;
	return pids == UNLIMITED ? RLIM_INFINITY : pids + pids / 8 + 256;
}

static uint64_t cpu_limit_us(const struct limits *limits)
{
	return clock_after_ms(limits->uncounted_cpu_us, limits->policy->limits.cpu_time_ms.value) -
	       limits->earlier_cpu_us;
}

static bool needs_samples(const struct limits *limits)
{
	return limits->cgroup.dir_fd < 0 || limits->mechanisms.memory == MECHANISM_WATCHDOG ||
	       limits->mechanisms.pids == MECHANISM_WATCHDOG;
}

/* How soon the tree, which is within all limits, could pass one that no cgroup event announces. */
static uint64_t safe_wait_us(const struct limits *limits)
{
	const struct usage *const usage = &limits->usage;
	uint64_t wait_us = least(LONGEST_WAIT_US, disk_safe_wait_us(&limits->disk));
	if (limits->mechanisms.cpu_time != MECHANISM_NONE)
		wait_us = least(wait_us,
				(cpu_limit_us(limits) - usage->cpu_us) / (uint64_t)get_nprocs());
	if (limits->mechanisms.memory == MECHANISM_WATCHDOG)
		wait_us = least(wait_us, (limits->effective.memory_bytes - usage->memory_bytes) /
						 BYTES_PER_US);
	if (limits->mechanisms.pids == MECHANISM_WATCHDOG)
		wait_us = least(wait_us, least(limits->effective.pids - usage->tasks, UINT32_MAX) *
						 US_PER_TASK);
	return wait_us;
}

void limits_watch(struct limits *limits, int root_fd, int segments_fd)
{
	limits->watchdog.root_fd = root_fd;
	limits->watchdog.segments_fd = segments_fd;
	limits->next_check_us = clock_now_us() + FIRST_CHECK_US;
}

void limits_poll(const struct limits *limits, struct pollfd *fds)
{
	fds[0] = (struct pollfd){ .fd = limits->cgroup.memory_events_fd, .events = POLLPRI };
	fds[1] = (struct pollfd){ .fd = limits->cgroup.pids_events_fd, .events = POLLPRI };
}

static int measure_tree(struct limits *limits, enum limit_kind *hit, struct error *err)
{
	struct usage *const usage = &limits->usage;
	struct cgroup_reading *const reading = &limits->reading;
	const bool samples_memory = needs_samples(limits) &&
				    limits->mechanisms.memory != MECHANISM_CGROUP &&
				    limits->watchdog.root_fd >= 0;
	if (samples_memory &&
	    watchdog_sample_memory(&limits->watchdog, &limits->shared,
				   limits->effective.memory_bytes, usage, err) < 0)
		return -1;
	if (limits->cgroup.dir_fd >= 0) {
		if (cgroup_read(&limits->cgroup, reading, err) < 0)
			return -1;
		usage->cpu_us = reading->cpu_us;
	}

	*hit = LIMIT_NONE;
	if (reading->out_of_memory || usage->memory_bytes > limits->effective.memory_bytes)
		*hit = LIMIT_MEMORY;
	else if (reading->out_of_pids || (limits->mechanisms.pids == MECHANISM_WATCHDOG &&
					  usage->tasks > limits->effective.pids))
		*hit = LIMIT_PIDS;
	else if (usage->cpu_us >= cpu_limit_us(limits))
		*hit = LIMIT_CPU_TIME;
	return 0;
}

struct survey_pause {
	struct limits *limits;
	uint64_t next_us;
	enum limit_kind hit;
};

/*
 * Keeps the other limits in force during a long survey of the disk, and returns whether one is
 * reached. An error here is left for the next regular check to meet.
 */
static bool measure_during_survey(void *context)
{
	struct survey_pause *const pause = context;
	struct limits *const limits = pause->limits;
	const uint64_t start_us = clock_now_us();
	if (start_us < pause->next_us ||
	    (needs_samples(limits) &&
	     watchdog_sample_processes(&limits->watchdog, &limits->usage, ERROR_IGNORED) < 0) ||
	    measure_tree(limits, &pause->hit, ERROR_IGNORED) < 0)
		return false;
	pause->next_us = start_us + (clock_now_us() - start_us) * NEAR_DUTY;
	return pause->hit != LIMIT_NONE;
}

static int measure(struct limits *limits, bool has_ended, enum limit_kind *hit, struct error *err)
{
	if (measure_tree(limits, hit, err) < 0)
		return -1;
	if (*hit != LIMIT_NONE)
		return 0;

	struct survey_pause pause = { .limits = limits };
	limits->disk.pause =
		(struct disk_pause){ has_ended ? NULL : measure_during_survey, &pause };
	const int is_over = disk_check(&limits->disk, &limits->watchdog, has_ended, err);
	limits->disk.pause = (struct disk_pause){ 0 };
	*hit = is_over > 0 ? LIMIT_DISK : pause.hit;
	return is_over < 0 && *hit == LIMIT_NONE ? -1 : 0;
}

int limits_check(struct limits *limits, enum limit_kind *hit, struct error *err)
{
	const uint64_t start_us = clock_thread_us();
	const bool lists = limits->watchdog.root_fd >= 0 &&
			   (needs_samples(limits) || disk_wants_processes(&limits->disk));
	if (lists && watchdog_sample_processes(&limits->watchdog, &limits->usage, err) < 0)
		return -1;
	if (measure(limits, false, hit, err) < 0)
		return -1;
	if (*hit != LIMIT_NONE)
		return 0;

	/* A long survey of the disk keeps its own pace, and must not put off the other checks. */
	const uint64_t cost_us = clock_thread_us() - start_us - limits->disk.long_survey_us;
	uint64_t wait_us = safe_wait_us(limits);
	if (needs_samples(limits))
		wait_us = least(wait_us, most(LONGEST_SAMPLE_WAIT_US, cost_us * FAR_DUTY));
	limits->next_check_us =
		clock_now_us() + most(wait_us, most(SHORTEST_WAIT_US, cost_us * NEAR_DUTY));
	return 0;
}

int limits_check_ended(struct limits *limits, enum limit_kind *hit, struct error *err)
{
	watchdog_clear(&limits->watchdog);
	if (limits->cgroup.controllers & CONTROLLER_MEMORY)
		limits->usage.memory_peak_bytes = cgroup_memory_peak(&limits->cgroup);
	return measure(limits, true, hit, err);
}

const char *limits_describe(struct pool *pool, const struct limits *limits, enum limit_kind kind)
{
	if (kind == LIMIT_MEMORY && limits->reading.killed_by_host)
		return "the host, or a cgroup above the jail, ran out of memory and the kernel "
		       "killed the jail; --memory cannot raise that";
	if (kind == LIMIT_DISK && limits->disk.filled)
		return pool_printf(pool,
				   "the job was about to fill the file system of %s; free some "
				   "space there, since --disk cannot raise that",
				   limits->disk.filled);

	const char *const name = limit_name(kind);
	const struct key *const key =
		key_find(pool_printf(pool, "%s.%s", kind == LIMIT_BUDGET ? "ai" : "limits", name));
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
	else if (limits->policy->box_dir && kind == LIMIT_CPU_TIME &&
		 profile_is_default(limits->policy->limits.cpu_time_ms))
		advice = "the next call has as much again; for more, make a new box with a larger";
	return pool_printf(pool, "%s limit of %s%s reached; %s %s", name,
			   kind == LIMIT_BUDGET ? "$" : "", units_describe(pool, key->unit, value),
			   advice, key->flag);
}

const char *limits_describe_own(struct pool *pool, const struct policy *policy,
				enum limit_kind kind)
{
	return limits_describe(
		pool, &(struct limits){ .policy = policy, .effective = wanted_by(policy) }, kind);
}

const char *limits_describe_thrashing(struct pool *pool, const struct limits *limits)
{
	if (!thrash_is_current(&limits->reading.thrash, clock_now_us()))
		return NULL;
	return pool_printf(pool, "the job ran out of time while it thrashed: %s",
			   limits_describe(pool, limits, LIMIT_MEMORY));
}

bool limits_outlast_init(const struct limits *limits)
{
	return limits->cgroup.dir_fd >= 0 && limits->scope.lock_fd < 0;
}

void limits_release(struct limits *limits)
{
	/* In a shared scope the next run removes it, or systemd does with the scope. */
	if (limits_outlast_init(limits))
		cgroup_remove(&limits->cgroup);
	cgroup_close(&limits->cgroup);
	scope_stop(&limits->scope);
	watchdog_clear(&limits->watchdog);
	pool_free(&limits->shared.pool);
	disk_release(&limits->disk);
}
