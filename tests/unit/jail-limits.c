/* The watchdog, on a made-up root whose /proc lists one process, and a made-up scope's locks. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "jail.h"
#include "limits/limits.h"
#include "limits/scope_share.h"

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
				  .cgroup = CGROUP_NONE,
				  .scope = SCOPE_NONE };
	limits_watch(&limits, fd, memfd_create("segments", MFD_CLOEXEC));
}

/* Not remove_tree(), whose openat2 a jail lacks. */
static void tear_down(void)
{
	static const char *const paths[] = { "proc/7/stat", "proc/7", "proc", "" };
	for (size_t i = 0; i < sizeof(paths) / sizeof(*paths); i++)
		ck_assert_int_eq(remove(pool_printf(&pool, "%s/%s", root, paths[i])), 0);
}

static enum limit_kind check(void)
{
	enum limit_kind hit;
	ck_assert_msg(limits_check(&limits, &hit, &err) == 0, "%s", err.text);
	return hit;
}

START_TEST(a_check_counts_every_thread)
{
	set_up(UINT64_MAX / 2);
	ck_assert_int_eq(check(), LIMIT_NONE);
	ck_assert_uint_eq(limits.usage.tasks, 5);
	tear_down();
}
END_TEST

START_TEST(stored_memory_is_always_checked_and_a_hit_counts_the_cpu_time)
{
	set_up(1);
	ck_assert_int_eq(check(), LIMIT_MEMORY);
	ck_assert_uint_eq(limits.usage.cpu_us, 300000000 / (uint64_t)sysconf(_SC_CLK_TCK));
	tear_down();
}
END_TEST

static int lock_folder(const char *path)
{
	const int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	ck_assert_int_eq(flock(fd, LOCK_EX | LOCK_NB), 0);
	return fd;
}

START_TEST(only_its_holder_opens_or_closes_a_scope_and_no_lock_on_a_folder_does)
{
	set_up(1);
	const char *const keeper = pool_printf(&pool, "%s/" SCOPE_KEEPER, root);
	const char *const files[] = { pool_printf(&pool, "%s/cgroup.kill", root),
				      pool_printf(&pool, "%s/cgroup.kill", keeper) };
	ck_assert(mkdir(keeper, 0755) == 0 && mknod(files[0], S_IFREG | 0200, 0) == 0 &&
		  mknod(files[1], S_IFREG | 0200, 0) == 0);
	const int keeper_fd = lock_folder(keeper);
	ck_assert_int_eq(scope_share_enter(root), -1);
	close(keeper_fd);

	struct scope_locks locks;
	lock_folder(root);
	ck_assert_int_eq(scope_share_open(root, &locks), 0);
	const int run_fd = scope_share_enter(root);
	ck_assert_int_ge(run_fd, 0);
	ck_assert_int_eq(flock(locks.scope_fd, LOCK_EX | LOCK_NB), -1);
	close(run_fd);
	ck_assert_int_eq(flock(locks.scope_fd, LOCK_EX | LOCK_NB), 0);
	ck_assert_int_eq(scope_share_enter(root), -1);
	ck_assert(unlink(files[0]) == 0 && unlink(files[1]) == 0 && rmdir(keeper) == 0);
	tear_down();
}
END_TEST

void limits_add_tests(TCase *tests)
{
	tcase_add_test(tests, only_its_holder_opens_or_closes_a_scope_and_no_lock_on_a_folder_does);
	tcase_add_test(tests, a_check_counts_every_thread);
	tcase_add_test(tests, stored_memory_is_always_checked_and_a_hit_counts_the_cpu_time);
}
