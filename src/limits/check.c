/* Checking a running tree against its limits, more often as it nears one. */
#include <sys/sysinfo.h>

#include "base/amount.h"
#include "base/clock.h"
#include "limits/limits.h"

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

static uint64_t cpu_limit_us(const struct limits *limits)
{
	return clock_after_ms(0, limits->policy->limits.cpu_time_ms.value) - limits->earlier_cpu_us;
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

/* Sets the time of the next check. This one began at `start_us` of the thread's CPU time. */
static void schedule(struct limits *limits, uint64_t start_us)
{
	uint64_t wait_us = safe_wait_us(limits);
	const uint64_t cost_us = clock_thread_us() - start_us;
	if (needs_samples(limits))
		wait_us = least(wait_us, most(LONGEST_SAMPLE_WAIT_US, cost_us * FAR_DUTY));
	limits->next_check_us =
		clock_now_us() + most(wait_us, most(SHORTEST_WAIT_US, cost_us * NEAR_DUTY));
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

/* The cgroup sends an event each time it is full, so a job that thrashes is checked often. */
static int read_cgroup(struct limits *limits, struct cgroup_reading *reading, struct error *err)
{
	struct paging sample;
	if (cgroup_read(&limits->cgroup, reading, err) < 0)
		return -1;
	if (!thrash_wants_sample(&limits->thrash, reading->times_full, clock_now_us()))
		return 0;
	if (cgroup_read_paging(&limits->cgroup, reading, &sample, err) < 0)
		return -1;
	thrash_add_sample(&limits->thrash, &sample);
	return 0;
}

static int measure_tree(struct limits *limits, enum limit_kind *hit, struct error *err)
{
	struct usage *const usage = &limits->usage;
	struct cgroup_reading reading = { 0 };
	const bool samples_memory = needs_samples(limits) &&
				    limits->mechanisms.memory != MECHANISM_CGROUP &&
				    limits->watchdog.root_fd >= 0;
	if (samples_memory &&
	    watchdog_sample_memory(&limits->watchdog, &limits->shared,
				   limits->effective.memory_bytes, usage, err) < 0)
		return -1;
	if (limits->cgroup.dir_fd >= 0) {
		if (read_cgroup(limits, &reading, err) < 0)
			return -1;
		usage->cpu_us = reading.cpu_us;
		limits->killed_by_host = reading.killed_by_host;
	}

	*hit = LIMIT_NONE;
	if (reading.out_of_memory || reading.killed_by_host ||
	    usage->memory_bytes > limits->effective.memory_bytes)
		*hit = LIMIT_MEMORY;
	else if (reading.out_of_pids || (limits->mechanisms.pids == MECHANISM_WATCHDOG &&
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
	struct error ignored;
	if (start_us < pause->next_us ||
	    (needs_samples(limits) &&
	     watchdog_sample_processes(&limits->watchdog, &limits->usage, &ignored) < 0) ||
	    measure_tree(limits, &pause->hit, &ignored) < 0)
		return false;
	pause->next_us = start_us + (clock_now_us() - start_us) * NEAR_DUTY;
	return pause->hit != LIMIT_NONE;
}

static int measure(struct limits *limits, enum disk_moment moment, enum limit_kind *hit,
		   struct error *err)
{
	if (measure_tree(limits, hit, err) < 0)
		return -1;
	if (*hit != LIMIT_NONE)
		return 0;

	struct survey_pause pause = { .limits = limits };
	limits->disk.pause =
		(struct disk_pause){ moment == DISK_ENDED ? NULL : measure_during_survey, &pause };
	const int is_over = disk_check(&limits->disk, &limits->watchdog, moment, err);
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
	/* A long survey of the disk keeps its own pace, and must not put off the other checks. */
	const uint64_t surveys_us = limits->disk.long_surveys_us;
	if (measure(limits, lists ? DISK_LISTED : DISK_UNLISTED, hit, err) < 0)
		return -1;
	if (*hit == LIMIT_NONE)
		schedule(limits, start_us + (limits->disk.long_surveys_us - surveys_us));
	return 0;
}

int limits_check_ended(struct limits *limits, enum limit_kind *hit, struct error *err)
{
	watchdog_clear(&limits->watchdog);
	if (limits->cgroup.controllers & CONTROLLER_MEMORY)
		limits->usage.memory_peak_bytes = cgroup_memory_peak(&limits->cgroup);
	return measure(limits, DISK_ENDED, hit, err);
}
