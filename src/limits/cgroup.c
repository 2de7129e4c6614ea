#include "limits/cgroup.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>

#include "base/amount.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "base/units.h"

enum {
	CPU_PERIOD_US = 100000,
	MOST_PIDS = 4 << 20,	    /* the kernel takes no larger pids.max */
	MOST_MILLICPUS = INT32_MAX, /* keeps the quota from overflowing */
	CREATE_ATTEMPTS = 20,
};

unsigned cgroup_read_controllers(int dir_fd, const char *name)
{
	char list[256];
	file_read_control(dir_fd, name, list, sizeof(list));
	return (text_has_word(list, "memory") ? CONTROLLER_MEMORY : 0U) |
	       (text_has_word(list, "pids") ? CONTROLLER_PIDS : 0U) |
	       (text_has_word(list, "cpu") ? CONTROLLER_CPU : 0U);
}

/* The file holds "max" or a number; cpu.max has a period after it, which scales the number. */
static void lower_to(uint64_t *limit, int dir_fd, const char *name)
{
	char text[64], *end;
	file_read_control(dir_fd, name, text, sizeof(text));
	uint64_t value = strtoull(text, &end, 10);
	if (end == text)
		return;
	const uint64_t period_us = strtoull(end, NULL, 10);
	if (period_us)
		value = value * 1000 / period_us;
	*limit = least(*limit, most(value, 1));
}

void cgroup_lower_to_own(int dir_fd, struct cgroup_limits *max)
{
	lower_to(&max->memory_bytes, dir_fd, "memory.max");
	lower_to(&max->pids, dir_fd, "pids.max");
	lower_to(&max->millicpus, dir_fd, "cpu.max");
}

/* A supervisor keeps its cgroup locked while it lives, so one that can be locked is stale. */
static void remove_stale(int parent_fd)
{
	AUTO_CLOSEDIR DIR *dir = file_open_dir(parent_fd, ".");
	for (const struct dirent *item; dir && (item = readdir(dir));) {
		const char *const name = item->d_name;
		const char *const id =
			text_starts(name, CGROUP_PREFIX) ? name + strlen(CGROUP_PREFIX) : "";
		if (!strchr(id, '-') || id[strspn(id, "0123456789-")])
			continue;
		AUTO_CLOSE int stale_fd =
			openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
		if (stale_fd >= 0 && flock(stale_fd, LOCK_EX | LOCK_NB) == 0)
			unlinkat(parent_fd, name, AT_REMOVEDIR);
	}
}

static int make_locked(struct cgroup *cgroup, struct error *err)
{
	/* Until it is locked, another run may take it for stale and remove it. */
	for (int attempt = 0; attempt < CREATE_ATTEMPTS; attempt++) {
		snprintf(cgroup->name, sizeof(cgroup->name), CGROUP_PREFIX "%d-%" PRIu64, getpid(),
			 clock_now_us());
		if (mkdirat(cgroup->parent_fd, cgroup->name, 0755) < 0)
			return error_set(err, errno, "cannot make a cgroup");
		cgroup->dir_fd =
			openat(cgroup->parent_fd, cgroup->name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
		if (cgroup->dir_fd >= 0 && flock(cgroup->dir_fd, LOCK_EX | LOCK_NB) == 0 &&
		    faccessat(cgroup->dir_fd, "cgroup.procs", F_OK, 0) == 0)
			return 0;
		fd_close(&cgroup->dir_fd);
	}
	return error_set(err, errno, "cannot lock a new cgroup");
}

static int write_number(const struct cgroup *cgroup, const char *name, uint64_t value,
			struct error *err)
{
	char text[24];
	snprintf(text, sizeof(text), "%" PRIu64, value);
	return file_write_control(cgroup->dir_fd, name, text, err);
}

static int open_events(const struct cgroup *cgroup, const char *name, int *fd, struct error *err)
{
	*fd = openat(cgroup->dir_fd, name, O_RDONLY | O_CLOEXEC);
	return *fd < 0 ? error_set(err, errno, "cannot open %s", name) : 0;
}

static int limit_memory(struct cgroup *cgroup, uint64_t bytes, struct error *err)
{
	if (write_number(cgroup, "memory.max", bytes, err) < 0 ||
	    write_number(cgroup, "memory.oom.group", 1, err) < 0)
		return -1;
	if (write_number(cgroup, "memory.swap.max", 0, err) < 0) {
		struct sysinfo host;
		if (err->code != ENOENT)
			return -1;
		cgroup->may_swap = sysinfo(&host) < 0 || host.totalswap > 0;
	}
	return open_events(cgroup, "memory.events", &cgroup->memory_events_fd, err);
}

static int limit_pids(struct cgroup *cgroup, uint64_t pids, struct error *err)
{
	/* Init is in the cgroup too, and does not count against the limit. */
	if (write_number(cgroup, "pids.max", least(pids + 1, MOST_PIDS), err) < 0)
		return -1;
	return open_events(cgroup, "pids.events", &cgroup->pids_events_fd, err);
}

static int limit_cpu(const struct cgroup *cgroup, uint64_t millicpus, struct error *err)
{
	/* The kernel takes no quota under a millisecond, so a tiny rate needs a longer period. */
	const uint64_t period_us = millicpus < 10 ? 10 * CPU_PERIOD_US : CPU_PERIOD_US;
	char text[48];
	snprintf(text, sizeof(text), "%" PRIu64 " %" PRIu64,
		 least(millicpus, MOST_MILLICPUS) * period_us / 1000, period_us);
	return file_write_control(cgroup->dir_fd, "cpu.max", text, err);
}

static int configure(struct cgroup *cgroup, const struct cgroup_limits *max, struct error *err)
{
	const unsigned has = cgroup_read_controllers(cgroup->dir_fd, "cgroup.controllers");
	cgroup->controllers = has;
	if ((has & CONTROLLER_MEMORY) && max->memory_bytes != UNLIMITED &&
	    limit_memory(cgroup, max->memory_bytes, err) < 0)
		return -1;
	if ((has & CONTROLLER_PIDS) && max->pids != UNLIMITED &&
	    limit_pids(cgroup, max->pids, err) < 0)
		return -1;
	if ((has & CONTROLLER_CPU) && max->millicpus != UNLIMITED)
		return limit_cpu(cgroup, max->millicpus, err);
	return 0;
}

int cgroup_create(struct cgroup *cgroup, int parent_fd, const struct cgroup_limits *max,
		  struct error *err)
{
	*cgroup = CGROUP_NONE;
	cgroup->parent_fd = parent_fd;
	remove_stale(parent_fd);
	if (make_locked(cgroup, err) == 0 && configure(cgroup, max, err) == 0)
		return 0;
	cgroup_remove(cgroup);
	return -1;
}

/* Reading from the start also clears the descriptor's POLLPRI. */
static bool read_events(int fd, char *text, size_t size)
{
	const ssize_t length = fd < 0 ? 0 : pread(fd, text, size - 1, 0);
	text[length < 0 ? 0 : length] = '\0';
	return length >= 0;
}

int cgroup_read(const struct cgroup *cgroup, struct cgroup_reading *reading, struct error *err)
{
	char cpu[128], memory[256], pids[128];
	if (file_read_control(cgroup->dir_fd, "cpu.stat", cpu, sizeof(cpu)) < 0 ||
	    !read_events(cgroup->memory_events_fd, memory, sizeof(memory)) ||
	    !read_events(cgroup->pids_events_fd, pids, sizeof(pids)))
		return error_set(err, errno, "cannot read the jail's cgroup");
	*reading = (struct cgroup_reading){
		.cpu_us = file_field(cpu, "usage_usec"),
		.user_us = file_field(cpu, "user_usec"),
		.times_full = file_field(memory, "max"),
		.out_of_memory = file_field(memory, "oom") > 0,
		.killed_by_host = file_field(memory, "oom_kill") > 0 && !file_field(memory, "oom"),
		.out_of_pids = file_field(pids, "max") > 0,
	};
	return 0;
}

int cgroup_read_paging(const struct cgroup *cgroup, const struct cgroup_reading *reading,
		       struct paging *paging, struct error *err)
{
	char stat[8192];
	if (file_read_control(cgroup->dir_fd, "memory.stat", stat, sizeof(stat)) < 0)
		return error_set(err, errno, "cannot read the memory of the jail's cgroup");
	*paging = (struct paging){
		.at_us = clock_now_us(),
		.times_full = reading->times_full,
		.major_faults = file_field(stat, "pgmajfault"),
		.refaults = file_field(stat, "workingset_refault_file"),
		.user_us = reading->user_us,
	};
	return 0;
}

uint64_t cgroup_memory_peak(const struct cgroup *cgroup)
{
	char text[32];
	file_read_control(cgroup->dir_fd, "memory.peak", text, sizeof(text));
	return strtoull(text, NULL, 10);
}

void cgroup_kill(const struct cgroup *cgroup)
{
	/* The caller also kills init, which ends the tree more slowly, so this may fail. */
	struct error ignored;
	if (cgroup->dir_fd >= 0)
		file_write_control(cgroup->dir_fd, "cgroup.kill", "1", &ignored);
}

void cgroup_remove(struct cgroup *cgroup)
{
	/* A process can be reaped a moment before the kernel takes it out of its cgroup. */
	for (int attempt = 0; attempt < 200 && cgroup->name[0]; attempt++) {
		if (unlinkat(cgroup->parent_fd, cgroup->name, AT_REMOVEDIR) == 0 || errno != EBUSY)
			break;
		usleep(500);
	}
	fd_close(&cgroup->memory_events_fd);
	fd_close(&cgroup->pids_events_fd);
	fd_close(&cgroup->dir_fd);
	fd_close(&cgroup->parent_fd);
	*cgroup = CGROUP_NONE;
}
