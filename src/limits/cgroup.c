#include "limits/cgroup.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/sysinfo.h>
#include <sys/vfs.h>

#include "base/amount.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "base/units.h"

enum {
	CPU_PERIOD_US = 100000,
	MOST_PIDS = 4 << 20,	    /* the kernel takes no larger pids.max */
	MOST_MILLICPUS = INT32_MAX, /* keeps the quota from overflowing */
	CREATE_ATTEMPTS = 20,
};

bool cgroup_is_unified(void)
{
	struct statfs fs;
	return statfs(CGROUP_ROOT, &fs) == 0 && fs.f_type == CGROUP2_SUPER_MAGIC;
}

bool cgroup_has_systemd(void)
{
	return access("/run/systemd/system", F_OK) == 0;
}

const char *cgroup_of(struct pool *pool, pid_t pid)
{
	char table[8192] = "\n";
	file_read_control(AT_FDCWD,
			  pid ? pool_printf(pool, "/proc/%d/cgroup", pid) : "/proc/self/cgroup",
			  table + 1, sizeof(table) - 1);
	char *path = strstr(table, "\n0::/");
	if (!path)
		return NULL;
	path += strlen("\n0::");
	path[strcspn(path, "\n")] = '\0';
	/* Such a cgroup is outside our cgroup namespace, so the mount does not show it. */
	if (path_within(path, "/.."))
		return NULL;
	return pool_printf(pool, CGROUP_ROOT "%s", path[1] ? path : "");
}

unsigned cgroup_read_controllers(int dir_fd, const char *name)
{
	char list[256];
	file_read_control(dir_fd, name, list, sizeof(list));
	return (text_has_word(list, "memory") ? CONTROLLER_MEMORY : 0U) |
	       (text_has_word(list, "pids") ? CONTROLLER_PIDS : 0U) |
	       (text_has_word(list, "cpu") ? CONTROLLER_CPU : 0U);
}

unsigned cgroup_controllers_for(const struct cgroup_limits *max)
{
	return (max->memory_bytes != UNLIMITED ? CONTROLLER_MEMORY : 0U) |
	       (max->pids != UNLIMITED ? CONTROLLER_PIDS : 0U) |
	       (max->millicpus != UNLIMITED ? CONTROLLER_CPU : 0U);
}

int cgroup_write(int dir_fd, const char *name, uint64_t value, struct error *err)
{
	char text[24];
	snprintf(text, sizeof(text), "%" PRIu64, value);
	return file_write_control(dir_fd, name, text, err);
}

/* Tries to enable `wanted` for the children, and returns all that is enabled then. */
static unsigned enable(int dir_fd, unsigned wanted)
{
	static const char control[] = "cgroup.subtree_control";
	static const char *const requests[] = { "+memory", "+pids", "+cpu" }; /* by bit */
	const unsigned missing = wanted & ~cgroup_read_controllers(dir_fd, control);
	/* In any populated cgroup but the root, "+pids" succeeds and leaves it unusable. */
	char first[8];
	const bool is_root = faccessat(dir_fd, "cgroup.type", F_OK, 0) < 0 && errno == ENOENT;
	if (missing &&
	    (is_root || file_read_control(dir_fd, "cgroup.procs", first, sizeof(first)) == 0))
		for (size_t i = 0; i < ARRAY_SIZE(requests); i++)
			if (missing & 1U << i)
				file_write_control(dir_fd, control, requests[i], ERROR_IGNORED);
	return cgroup_read_controllers(dir_fd, control);
}

/* systemd rearranges its slices and its root at will, controllers included. */
static bool belongs_to_systemd(const char *dir)
{
	return (text_ends(dir, ".slice") || text_equal(dir, CGROUP_ROOT) ||
		text_starts(path_name(dir), "user@")) &&
	       cgroup_has_systemd();
}

const char *cgroup_find_parent(struct pool *pool, const char *own, unsigned wanted)
{
	for (const char *dir = own; path_within(dir, CGROUP_ROOT); dir = path_parent(pool, dir)) {
		/* Moving a process to a new child needs write access to this cgroup.procs. */
		AUTO_CLOSE int fd = belongs_to_systemd(dir) ? -1 : open(dir, O_PATH | O_CLOEXEC);
		if (fd < 0 || faccessat(fd, ".", W_OK, AT_EACCESS) < 0 ||
		    faccessat(fd, "cgroup.procs", W_OK, AT_EACCESS) < 0)
			return NULL;
		if (enable(fd, wanted) & (wanted ? wanted : ~0U))
			return dir;
	}
	return NULL;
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

/* Lowers `max` to the limits of `own` and of each cgroup above it that does not hold `parent`. */
static void clamp(struct pool *pool, const char *own, const char *parent, struct cgroup_limits *max)
{
	for (const char *dir = own;
	     dir && path_within(dir, CGROUP_ROOT) && !path_within(parent, dir);
	     dir = path_parent(pool, dir)) {
		AUTO_CLOSE int fd = open(dir, O_PATH | O_CLOEXEC);
		lower_to(&max->memory_bytes, fd, "memory.max");
		lower_to(&max->pids, fd, "pids.max");
		lower_to(&max->millicpus, fd, "cpu.max");
	}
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

static int open_events(const struct cgroup *cgroup, const char *name, int *fd, struct error *err)
{
	*fd = openat(cgroup->dir_fd, name, O_RDONLY | O_CLOEXEC);
	return *fd < 0 ? error_set(err, errno, "cannot open %s", name) : 0;
}

static int limit_memory(struct cgroup *cgroup, uint64_t bytes, struct error *err)
{
	if (cgroup_write(cgroup->dir_fd, "memory.max", bytes, err) < 0 ||
	    cgroup_write(cgroup->dir_fd, "memory.oom.group", 1, err) < 0)
		return -1;
	if (cgroup_write(cgroup->dir_fd, "memory.swap.max", 0, err) < 0) {
		struct sysinfo host;
		if (err->code != ENOENT)
			return -1;
		cgroup->may_swap = sysinfo(&host) < 0 || host.totalswap > 0;
	}
	return open_events(cgroup, "memory.events", &cgroup->memory_events_fd, err);
}

static int configure(struct pool *pool, struct cgroup *cgroup, const struct cgroup_limits *max,
		     struct error *err)
{
	cgroup->controllers = cgroup_read_controllers(cgroup->dir_fd, "cgroup.controllers");
	const unsigned used = cgroup->controllers & cgroup_controllers_for(max);
	if ((used & CONTROLLER_MEMORY) && limit_memory(cgroup, max->memory_bytes, err) < 0)
		return -1;
	/* Init is in the cgroup too, and does not count against the limit. */
	if ((used & CONTROLLER_PIDS) &&
	    (cgroup_write(cgroup->dir_fd, "pids.max", least(max->pids + 1, MOST_PIDS), err) < 0 ||
	     open_events(cgroup, "pids.events", &cgroup->pids_events_fd, err) < 0))
		return -1;
	if (!(used & CONTROLLER_CPU))
		return 0;
	/* The kernel takes no quota under a millisecond, so a tiny rate needs a longer period. */
	const uint64_t period_us = max->millicpus < 10 ? 10 * CPU_PERIOD_US : CPU_PERIOD_US;
	const uint64_t quota_us = least(max->millicpus, MOST_MILLICPUS) * period_us / 1000;
	return file_write_control(cgroup->dir_fd, "cpu.max",
				  pool_printf(pool, "%" PRIu64 " %" PRIu64, quota_us, period_us),
				  err);
}

int cgroup_create(struct pool *pool, struct cgroup *cgroup, const char *parent, const char *own,
		  struct cgroup_limits *max, struct error *err)
{
	struct statfs fs;
	AUTO_CLOSE int fd = open(parent, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0 || fstatfs(fd, &fs) < 0)
		return error_set(err, errno, "cannot open %s", parent);
	if (fs.f_type != CGROUP2_SUPER_MAGIC)
		return error_set(err, 0, "%s is not a cgroup v2 folder", parent);

	struct cgroup_limits lowered = *max;
	clamp(pool, own, parent, &lowered);
	enable(fd, cgroup_controllers_for(&lowered));
	remove_stale(fd);
	cgroup->parent_fd = fd_take(&fd);
	if (make_locked(cgroup, err) < 0 || configure(pool, cgroup, &lowered, err) < 0) {
		cgroup_remove(cgroup);
		return -1;
	}
	*max = lowered;
	return 0;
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
	reading->cpu_us = file_field(cpu, "usage_usec");
	reading->out_of_pids = file_field(pids, "max") > 0;
	reading->out_of_memory = file_field(memory, "oom") || file_field(memory, "oom_kill");
	reading->killed_by_host = reading->out_of_memory && !file_field(memory, "oom");

	/* The cgroup sends an event each time it is full, so a job that thrashes is read often. */
	char stat[8192];
	struct paging sample = { .at_us = clock_now_us(),
				 .times_full = file_field(memory, "max"),
				 .user_us = file_field(cpu, "user_usec") };
	if (!thrash_wants_sample(&reading->thrash, sample.times_full, sample.at_us))
		return 0;
	if (file_read_control(cgroup->dir_fd, "memory.stat", stat, sizeof(stat)) < 0)
		return error_set(err, errno, "cannot read the memory of the jail's cgroup");
	sample.major_faults = file_field(stat, "pgmajfault");
	sample.refaults = file_field(stat, "workingset_refault_file");
	thrash_add_sample(&reading->thrash, &sample);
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
	if (cgroup->dir_fd >= 0)
		file_write_control(cgroup->dir_fd, "cgroup.kill", "1", ERROR_IGNORED);
}

void cgroup_remove(struct cgroup *cgroup)
{
	/* A process can be reaped a moment before the kernel takes it out of its cgroup. */
	for (int attempt = 0; attempt < 200 && cgroup->name[0]; attempt++) {
		if (unlinkat(cgroup->parent_fd, cgroup->name, AT_REMOVEDIR) == 0 || errno != EBUSY)
			break;
		usleep(500);
	}
	cgroup_close(cgroup);
}

void cgroup_close(struct cgroup *cgroup)
{
	fd_close(&cgroup->memory_events_fd);
	fd_close(&cgroup->pids_events_fd);
	fd_close(&cgroup->dir_fd);
	fd_close(&cgroup->parent_fd);
	*cgroup = CGROUP_NONE;
}
