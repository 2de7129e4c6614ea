#include "diagnose/probe.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/path.h"
#include "base/process.h"
#include "base/text.h"

enum {
	PROBE_SECONDS = 10
};

struct probe_list probe_all(struct pool *pool)
{
	const struct probe *const tables[] = { probes_of_files, probes_of_host,
					       probes_of_syscalls };
	struct probe_list all = { 0 };
	for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
		for (const struct probe *probe = tables[i]; probe->name; probe++)
			VECTOR_PUSH(pool, &all, probe);
	return all;
}

int probe_errno(long result)
{
	return result < 0 ? errno : 0;
}

int probe_identify(const char *path, const struct stat *expected)
{
	struct stat info;
	if (stat(path, &info) < 0)
		return errno;
	return path_same_file(&info, expected) ? 0 : ENOENT;
}

int probe_open(const char *path, int flags)
{
	AUTO_CLOSE int fd = open(path, flags | O_CLOEXEC, 0600);
	return probe_errno(fd);
}

/* The filter answers EPERM or ENOSYS. Any other answer shows that the call reached the kernel. */
static int reach_kernel(const long *call)
{
	const int code = probe_errno(syscall(call[0], call[1], call[2], call[3], 0L, -1L, 0L));
	return code == EPERM || code == ENOSYS ? code : 0;
}

int probe_run(const struct probe *probe, const struct fixture *fixture)
{
	const pid_t pid = fork();
	if (pid == 0) {
		alarm(PROBE_SECONDS);
		_exit(probe->attempt ? probe->attempt(fixture) : reach_kernel(probe->call));
	}
	const int status = pid < 0 ? -1 : process_reap(pid);
	return status >= 0 && WIFEXITED(status) ? WEXITSTATUS(status) : PROBE_BROKEN;
}

static int use_memory(void)
{
	const void *const memory = mmap(NULL, PROBE_JOB_BYTES, PROT_READ | PROT_WRITE,
					MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
	return memory == MAP_FAILED;
}

static int use_tasks(void)
{
	for (int i = 0; i < PROBE_JOB_TASKS; i++) {
		const pid_t pid = fork();
		if (pid == 0)
			_exit((int)sleep(PROBE_SECONDS));
		if (pid < 0)
			return 1;
	}
	return 0;
}

static int use_output(void)
{
	static const char block[1024];
	return file_write_all(STDOUT_FILENO, block, sizeof(block)) < 0;
}

static int use_disk(void)
{
	char name[] = "filler-XXXXXX";
	AUTO_CLOSE int fd = mkostemp(name, O_CLOEXEC);
	return fd < 0 || posix_fallocate(fd, 0, PROBE_JOB_DISK_BYTES) != 0;
}

static int use_cpu(void)
{
	while (clock() < PROBE_JOB_MS * (CLOCKS_PER_SEC / 1000) / 3)
		;
	return 0;
}

static int run_job(const char *job)
{
	if (text_equal(job, "output"))
		return use_output();
	if (text_equal(job, "cpu-time"))
		return use_cpu();
	const int status = text_equal(job, "memory") ? use_memory()
			   : text_equal(job, "disk") ? use_disk()
			   : text_equal(job, "pids") ? use_tasks()
						     : 0;
	/* Long enough for the watchdog to look. */
	return status || usleep(PROBE_JOB_MS * 1000) < 0;
}

int probe_main(struct pool *pool, const char *job)
{
	struct bytes input;
	struct error err;
	if (job)
		return run_job(job);
	if (file_read_fd(pool, STDIN_FILENO, "the fixture", sizeof(struct fixture), &input, &err) <
		    0 ||
	    input.size != sizeof(struct fixture))
		return EXIT_REFUSED;

	struct fixture *const fixture = (void *)input.data;
	fixture->root[sizeof(fixture->root) - 1] = fixture->home[sizeof(fixture->home) - 1] = '\0';
	const struct probe_list all = probe_all(pool);
	VECTOR_EACH(probe, &all)
		dprintf(STDOUT_FILENO, "%s %d\n", (*probe)->name, probe_run(*probe, fixture));
	return 0;
}
