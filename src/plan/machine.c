/*
 * The machine as programs look it up: the processors and the memory in /sys, and the policy's
 * limits in the files of a cgroup, whether or not there is one. The numbers are fixed at the start.
 */
#include <inttypes.h>
#include <sys/sysinfo.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "plan/parts.h"
#include "policy/profile.h"

#define CGROUP_DIR "/sys/fs/cgroup"

/* Processors, caches, NUMA nodes and memory; and the settings of huge pages. Each costs a mount. */
static const char *const sys_dirs[] = { "/sys/devices/system", "/sys/kernel/mm" };

/* A root caller sees more than init, which must be able to reach whatever it is to mount. */
static bool is_public(const char *path, struct stat *info)
{
	return lstat(path, info) == 0 && !S_ISLNK(info->st_mode) && (info->st_mode & S_IROTH);
}

static void add_sys(struct view *view)
{
	struct resolved dir = { 0 };
	if (!is_public("/sys", &dir.info))
		return;
	for (size_t i = 0; i < ARRAY_SIZE(sys_dirs); i++)
		if (is_public(dir.path = sys_dirs[i], &dir.info))
			view_add_host(view, &dir,
				      (struct entry){ ENTRY_HOST, .rank = RANK_SYSTEM });
}

/* With the lines that free and psutil insist on. */
static const char *describe_memory(struct pool *pool, uint64_t bytes)
{
	const uint64_t kib = bytes >> 10;
	return pool_printf(pool,
			   "MemTotal:       %8" PRIu64 " kB\nMemFree:        %8" PRIu64 " kB\n"
			   "MemAvailable:   %8" PRIu64 " kB\nBuffers:               0 kB\n"
			   "Cached:                0 kB\nSwapCached:            0 kB\n"
			   "Active:                0 kB\nInactive:              0 kB\n"
			   "SwapTotal:             0 kB\nSwapFree:              0 kB\n"
			   "Shmem:                 0 kB\nSlab:                  0 kB\n"
			   "SReclaimable:          0 kB\n",
			   kib, kib, kib);
}

/*
 * The default limit is not shown. Nobody has sized it for the job, and a runtime that saw it would
 * hold its heap to a quarter of it.
 */
static bool shows_memory(const struct policy_number *limit)
{
	struct sysinfo host;
	return limit->value != UNLIMITED && limit->origin &&
	       !text_starts(limit->origin, PROFILE_DEFAULT ".ini:") && sysinfo(&host) == 0 &&
	       limit->value < (uint64_t)host.totalram * host.mem_unit;
}

static void add_limits(struct view *view)
{
	struct pool *const pool = view->pool;
	const uint64_t bytes = view->policy->limits.memory_bytes.value;
	const uint64_t millicpus = view->policy->limits.millicpus.value;
	const bool limits_memory = shows_memory(&view->policy->limits.memory_bytes);
	if (!limits_memory && millicpus == UNLIMITED)
		return;
	view_make(view, ENTRY_FILE, CGROUP_DIR "/memory.max",
		  limits_memory ? pool_printf(pool, "%" PRIu64 "\n", bytes) : "max\n");
	/* Node believes memory.max only beside the first, and Rust cpu.max only beside the second.
	 */
	view_make(view, ENTRY_FILE, CGROUP_DIR "/memory.high", "max\n");
	view_make(view, ENTRY_FILE, CGROUP_DIR "/cgroup.controllers", "cpu memory\n");
	view_make(view, ENTRY_FILE, CGROUP_DIR "/cpu.max",
		  millicpus == UNLIMITED
			  ? "max 100000\n"
			  : pool_printf(pool, "%" PRIu64 " 100000\n", millicpus * 100));
	if (limits_memory)
		view_make(view, ENTRY_FILE, SPEC_MEMINFO, describe_memory(pool, bytes));
}

void machine_add(struct view *view)
{
	add_sys(view);
	/* With a grant of the host's cgroups, programs find their way there by the host's tables.
	 */
	if (!view_grants(view, CGROUP_DIR, false))
		add_limits(view);
}

bool machine_shows_memory(const struct view *view)
{
	return !policy_has_landlock_walls(view->policy) &&
	       view_find(view, SPEC_MEMINFO)->kind == ENTRY_FILE;
}

/* The owner of /sys could read what it keeps from others, such as the processor's serial number. */
static bool is_owned_sys(const struct view *view, const struct spec *spec, const char *target)
{
	const struct entry *const entry =
		path_within(target, "/sys") ? view_find(view, target) : NULL;
	return entry && entry->rank == RANK_SYSTEM && entry->info.st_uid == spec->ids.host_uid;
}

void machine_adjust_mounts(const struct view *view, struct spec *spec)
{
	VECTOR_KEEP(item, &spec->mounts, !is_owned_sys(view, spec, item->target));
	VECTOR_KEEP(mask, &spec->masks, !is_owned_sys(view, spec, mask->target));
}
