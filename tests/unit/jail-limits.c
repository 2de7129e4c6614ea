/* The watchdog, on a made-up root whose /proc lists one process. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "jail.h"
#include "limits/limits.h"

static struct pool pool;
static struct policy policy;
static struct limits limits;
static struct error err;
static char *root;

static void set_up(uint64_t memory_bytes)
{
	/* Five threads, and 300 ticks of user time. */
	static const char stat[] = "7 (job) S 1 0 0 0 0 0 0 0 0 0 300 0 0 0 0 0 5 0 1 4096 1\n";
	root = pool_printf(&pool, "%s/limits-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
	ck_assert_ptr_nonnull(mkdtemp(root));
	const int fd = open(root, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	ck_assert(mkdirat(fd, "proc", 0700) == 0 && mkdirat(fd, "proc/7", 0700) == 0);
	const int stat_fd = openat(fd, "proc/7/stat", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	ck_assert_int_eq(file_write_all(stat_fd, stat, sizeof(stat) - 1), 0);

	policy.limits.cpu_time_ms.value = UNLIMITED;
	limits = (struct limits){ .policy = &policy,
				  .effective = { memory_bytes, UNLIMITED, UNLIMITED },
				  .mechanisms.memory = MECHANISM_WATCHDOG,
				  .cgroup = CGROUP_NONE };
	limits_watch(&limits, fd, memfd_create("segments", MFD_CLOEXEC));
	limits.safe_until_us = CLOCK_NEVER;
}

/* Not remove_tree(), whose openat2 a jail lacks. */
static void tear_down(void)
{
	static const char *const paths[] = { "proc/7/stat", "proc/7", "proc", "" };
	for (size_t i = 0; i < sizeof(paths) / sizeof(*paths); i++)
		ck_assert_int_eq(remove(pool_printf(&pool, "%s/%s", root, paths[i])), 0);
}

static enum limit_kind check_known(void)
{
	enum limit_kind hit;
	ck_assert_msg(limits_check_known(&limits, &hit, &err) == 0, "%s", err.text);
	return hit;
}

START_TEST(processes_are_listed_only_once_a_limit_could_be_near)
{
	set_up(UINT64_MAX / 2);
	const uint64_t due_us = limits.next_check_us;
	ck_assert_int_eq(check_known(), LIMIT_NONE);
	ck_assert_uint_eq(limits.usage.tasks, 0);
	ck_assert_uint_eq(limits.next_check_us, due_us);
	limits.safe_until_us = 0;
	ck_assert_int_eq(check_known(), LIMIT_NONE);
	ck_assert_uint_eq(limits.usage.tasks, 5);
	tear_down();
}
END_TEST

START_TEST(stored_memory_is_always_checked_and_a_hit_counts_the_cpu_time)
{
	set_up(1);
	ck_assert_int_eq(check_known(), LIMIT_MEMORY);
	ck_assert_uint_eq(limits.usage.cpu_us, 300000000 / (uint64_t)sysconf(_SC_CLK_TCK));
	tear_down();
}
END_TEST

void limits_add_tests(TCase *tests)
{
	tcase_add_test(tests, processes_are_listed_only_once_a_limit_could_be_near);
	tcase_add_test(tests, stored_memory_is_always_checked_and_a_hit_counts_the_cpu_time);
}
