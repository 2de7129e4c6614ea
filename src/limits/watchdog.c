#include "limits/watchdog.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>

#include "base/amount.h"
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

struct proc_path watchdog_path(pid_t pid, const char *name)
{
	struct proc_path path;
	snprintf(path.text, sizeof(path.text), "proc/%d/%s", pid, name);
	return path;
}

FILE *watchdog_open(const struct watchdog *watchdog, pid_t pid, const char *name)
{
	AUTO_CLOSE int fd =
		openat(watchdog->root_fd, watchdog_path(pid, name).text, O_RDONLY | O_CLOEXEC);
	FILE *const file = fd < 0 ? NULL : fdopen(fd, "r");
	if (file)
		fd_take(&fd);
	return file;
}

void watchdog_note_fault(int *fault)
{
	if (errno && errno != ESRCH && errno != EPERM && !path_is_unusable(errno))
		*fault = errno;
}

/* Returns 0 when there is no more, with errno as file_next_entry() left it. */
static pid_t next_pid(DIR *dir)
{
	for (const struct dirent *item; (item = file_next_entry(dir));) {
		const pid_t pid = (pid_t)strtol(item->d_name, NULL, 10);
		if (pid > 0)
			return pid;
	}
	return 0;
}

/*
 * A process whose first thread has ended shows no memory under its own pid. Returns another of its
 * threads, or `pid` if there is none, or -1 with errno.
 */
static pid_t find_live_thread(int root_fd, pid_t pid)
{
	int fault = 0;
	AUTO_CLOSEDIR DIR *threads = file_open_dir(root_fd, watchdog_path(pid, "task").text);
	for (pid_t thread; threads && (thread = next_pid(threads));)
		if (thread != pid)
			return thread;
	watchdog_note_fault(&fault);
	return fault ? -1 : pid;
}

/* Returns 1, or 0 if the process has gone, or -1 with errno. */
static int read_process(int root_fd, pid_t pid, struct process_sample *sample)
{
	char text[1024];
	if (file_read_control(root_fd, watchdog_path(pid, "stat").text, text, sizeof(text)) < 0)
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
				       ? find_live_thread(root_fd, pid)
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
const struct process_sample *watchdog_find(const struct watchdog *watchdog, pid_t pid)
{
	const struct process_samples *const samples = &watchdog->processes;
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
		const struct process_sample *const before = watchdog_find(watchdog, sample->pid);
		const bool is_same = before && before->start_ticks == sample->start_ticks &&
				     before->own_ticks <= sample->own_ticks;
		by_growth += sample->own_ticks - (is_same ? before->own_ticks : 0);
		by_kernel += sample->own_ticks + sample->children_ticks;
	}
	return most(by_kernel, by_growth);
}

int watchdog_sample_processes(struct watchdog *watchdog, struct usage *usage, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	struct process_samples now = { 0 };
	AUTO_CLOSEDIR DIR *proc = file_open_dir(watchdog->root_fd, "proc");
	if (!proc)
		return error_set(err, errno, "cannot list the jail's processes");

	usage->tasks = 0;
	for (pid_t pid = next_pid(proc); pid; pid = next_pid(proc)) {
		struct process_sample sample;
		const int found = read_process(watchdog->root_fd, pid, &sample);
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
	watchdog->processes = now;
	watchdog->pool = pool;
	pool = (struct pool){ 0 };
	return 0;
}

/* A process without memory has ended, and its counts are about to pass to its parent. */
static bool has_memory(const struct watchdog *watchdog, pid_t pid)
{
	char text[8];
	return file_read_control(watchdog->root_fd, watchdog_path(pid, "statm").text, text,
				 sizeof(text)) > 0 &&
	       text[0] != '0';
}

struct writes watchdog_sum_writes(const struct watchdog *watchdog)
{
	struct writes sum = { 0 };
	VECTOR_EACH(sample, &watchdog->processes) {
		char text[512];
		const uint64_t activity =
			sample->own_ticks + sample->own_faults + sample->children_faults;
		sum.activity += activity;
		sum.loses_children |= sample->ignores_children;
		/* A user cannot read this of a process that is not dumpable, such as init. */
		if (file_read_control(watchdog->root_fd, watchdog_path(sample->pid, "io").text,
				      text, sizeof(text)) < 0) {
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
	watchdog->processes = (struct process_samples){ 0 };
}
