#include "limits/watchdog.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/path.h"

/* Fields of /proc/PID/stat, numbered as in proc(5). */
enum {
	STAT_PARENT = 4,
	STAT_FLAGS = 9,
	STAT_FAULTS,
	STAT_CHILDREN_FAULTS,
	STAT_USER = 14,
	STAT_SYSTEM,
	STAT_CHILDREN_USER,
	STAT_CHILDREN_SYSTEM,
	STAT_THREADS = 20,
	STAT_START = 22,
	STAT_SIZE,
	STAT_RESIDENT,
	STAT_IGNORED_SIGNALS = 33,
	STAT_FIELDS,
	FLAG_FORK_NO_EXEC = 0x40,
};

static pid_t pid_of(const struct dirent *item)
{
	return (pid_t)strtol(item->d_name, NULL, 10);
}

/* Returns 0 when there is no more, with errno as file_next_entry() left it. */
static pid_t next_pid(DIR *dir)
{
	for (const struct dirent *item; (item = file_next_entry(dir));)
		if (pid_of(item) > 0)
			return pid_of(item);
	return 0;
}

bool watchdog_is_fault(int code)
{
	return code && code != ESRCH && code != EPERM && !path_is_unusable(code);
}

/* A process whose first thread has ended shows no memory under its own pid. -1 with errno. */
static pid_t find_live_thread(int proc_fd, pid_t pid)
{
	char name[32];
	snprintf(name, sizeof(name), "%d/task", pid);
	AUTO_CLOSEDIR DIR *threads = file_open_dir(proc_fd, name);
	for (pid_t thread; threads && (thread = next_pid(threads));)
		if (thread != pid)
			return thread;
	return watchdog_is_fault(errno) ? -1 : pid;
}

/* Returns 1, or 0 if the process has gone, or -1 with errno. */
static int read_process(int proc_fd, pid_t pid, struct process_sample *sample)
{
	char name[32], text[1024];
	snprintf(name, sizeof(name), "%d/stat", pid);
	if (file_read_control(proc_fd, name, text, sizeof(text)) < 0)
		return errno == ENOENT || errno == ESRCH ? 0 : -1;

	/* The name in brackets is the job's to choose, and may hold brackets itself. */
	char *next = strrchr(text, ')');
	if (!next || strlen(next) < 4)
		return 0;
	const bool is_zombie = next[2] == 'Z';
	uint64_t fields[STAT_FIELDS] = { 0 };
	next += 3;
	for (size_t i = STAT_PARENT; i < STAT_FIELDS; i++)
		fields[i] = strtoull(next, &next, 10);

	*sample = (struct process_sample){
		.pid = pid,
		.parent = (pid_t)fields[STAT_PARENT],
		.live_thread = is_zombie && fields[STAT_THREADS] > 1
				       ? find_live_thread(proc_fd, pid)
				       : pid,
		.start_ticks = fields[STAT_START],
		.own_ticks = fields[STAT_USER] + fields[STAT_SYSTEM],
		.children_ticks = fields[STAT_CHILDREN_USER] + fields[STAT_CHILDREN_SYSTEM],
		.threads = fields[STAT_THREADS],
		.size_bytes = fields[STAT_SIZE],
		.resident_pages = fields[STAT_RESIDENT],
		.own_faults = fields[STAT_FAULTS],
		.children_faults = fields[STAT_CHILDREN_FAULTS],
		.ignores_children = fields[STAT_IGNORED_SIGNALS] & (1U << (SIGCHLD - 1)),
		.is_unexecuted_fork = fields[STAT_FLAGS] & FLAG_FORK_NO_EXEC,
	};
	return sample->live_thread < 0 ? -1 : 1;
}

static int compare_pids(const void *a, const void *b)
{
	return ((const struct process_sample *)a)->pid - ((const struct process_sample *)b)->pid;
}

/* /proc lists processes in the order of their pids. */
const struct process_sample *watchdog_find(const struct process_samples *samples, pid_t pid)
{
	const struct process_sample key = { .pid = pid };
	return samples->count
		       ? bsearch(&key, samples->items, samples->count, sizeof(key), compare_pids)
		       : NULL;
}

/*
 * The kernel adds a child's time to its parent's only if the parent waits for it. Adding up each
 * process's growth between samples also counts the others, if they live long enough to be seen.
 */
static uint64_t total_ticks(const struct watchdog *watchdog, const struct process_samples *now)
{
	uint64_t by_kernel = 0, by_growth = watchdog->seen_ticks;
	VECTOR_EACH(sample, now) {
		const struct process_sample *const before =
			watchdog_find(&watchdog->last, sample->pid);
		const bool is_same = before && before->start_ticks == sample->start_ticks &&
				     before->own_ticks <= sample->own_ticks;
		by_growth += sample->own_ticks - (is_same ? before->own_ticks : 0);
		by_kernel += sample->own_ticks + sample->children_ticks;
	}
	return by_kernel > by_growth ? by_kernel : by_growth;
}

/*
 * The kernel's own entries come before the processes, and take longer to list than a small jail
 * does. Init is the first process, so meeting it shows that the jump over them left none out.
 */
static pid_t first_pid(struct watchdog *watchdog, DIR *proc)
{
	if (watchdog->init_position) {
		seekdir(proc, watchdog->init_position);
		if (next_pid(proc) == 1)
			return 1;
		rewinddir(proc);
	}
	for (;;) {
		watchdog->init_position = telldir(proc);
		const struct dirent *const item = file_next_entry(proc);
		if (!item || pid_of(item) > 0)
			return item ? pid_of(item) : 0;
	}
}

int watchdog_sample_processes(struct watchdog *watchdog, struct usage *usage, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	struct process_samples now = { 0 };
	AUTO_CLOSEDIR DIR *proc = file_open_dir(watchdog->root_fd, "proc");
	if (!proc)
		return error_set(err, errno, "cannot list the jail's processes");

	usage->tasks = 0;
	for (pid_t pid = first_pid(watchdog, proc); pid; pid = next_pid(proc)) {
		struct process_sample sample;
		const int found = read_process(dirfd(proc), pid, &sample);
		if (found < 0)
			return error_set(err, errno, "cannot measure the jail's process %d", pid);
		if (found) {
			VECTOR_PUSH(&pool, &now, sample);
			usage->tasks += pid == 1 ? 0 : sample.threads;
		}
	}
	if (errno)
		return error_set(err, errno, "cannot list the jail's processes");

	watchdog->seen_ticks = total_ticks(watchdog, &now);
	usage->cpu_us = watchdog->seen_ticks * 1000000 / (uint64_t)sysconf(_SC_CLK_TCK);
	watchdog_clear(watchdog);
	watchdog->last = now;
	watchdog->pool = pool;
	pool = (struct pool){ 0 };
	return 0;
}

/* One without has ended, and its counts are on their way to its parent. */
static bool has_memory(const struct watchdog *watchdog, pid_t pid)
{
	char name[32], text[8];
	snprintf(name, sizeof(name), "proc/%d/statm", pid);
	return file_read_control(watchdog->root_fd, name, text, sizeof(text)) > 0 && text[0] != '0';
}

struct writes watchdog_sum_writes(const struct watchdog *watchdog)
{
	struct writes sum = { 0 };
	VECTOR_EACH(sample, &watchdog->last) {
		char name[32], text[512];
		const uint64_t activity =
			sample->own_ticks + sample->own_faults + sample->children_faults;
		sum.activity += activity;
		sum.loses_children |= sample->ignores_children;
		/* Closed to a user if the process is not dumpable, as init and monitors are not. */
		snprintf(name, sizeof(name), "proc/%d/io", sample->pid);
		if (file_read_control(watchdog->root_fd, name, text, sizeof(text)) < 0) {
			if (sample->pid == 1)
				sum.unseen_activity += sample->children_faults;
			else if (has_memory(watchdog, sample->live_thread))
				sum.unseen_activity += activity;
			continue;
		}
		sum.disk_bytes += file_field(text, "write_bytes:");
		sum.passed_bytes += file_field(text, "wchar:");
		sum.calls += file_field(text, "syscw:");
	}
	return sum;
}

void watchdog_clear(struct watchdog *watchdog)
{
	pool_free(&watchdog->pool);
	watchdog->last = (struct process_samples){ 0 };
}
