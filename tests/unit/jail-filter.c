/* The seccomp filter's verdicts, by running the very program that the kernel gets. */
#include <fcntl.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/personality.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/syscall_name.h"
#include "base/text.h"
#include "jail.h"
#include "sandbox/filter.h"
#include "sandbox/syscalls.h"
#include "seeded.h"

#define ALLOW SECCOMP_RET_ALLOW
#define DENY SECCOMP_RET_USER_NOTIF
#define ABSENT (SECCOMP_RET_ERRNO | ENOSYS)
#define BUSY (SECCOMP_RET_ERRNO | EBUSY)
#define KILL SECCOMP_RET_KILL_PROCESS
#define HIGH (UINT64_C(1) << 32)

enum {
	NUMBERS = 2048,
	X32_BIT = 0x40000000,
};

static uint32_t run_call(const struct filter *filter, struct seccomp_data call)
{
	call.arch = call.arch ? call.arch : seccomp_arch_native();
	return filter_run(filter, &call);
}

static struct strings list_of(struct pool *pool, const char *names)
{
	struct strings list = { 0 };
	char *rest = pool_strdup(pool, names);
	for (const char *name; (name = strsep(&rest, " "));)
		if (name[0])
			VECTOR_PUSH(pool, &list, name);
	return list;
}

static struct filter compile(struct pool *pool, const char *allowed, const char *denied)
{
	const struct syscall_lists lists = { .allow = list_of(pool, allowed),
					     .deny = list_of(pool, denied) };
	const struct filter filter = filter_for_command(pool, &lists);
	ck_assert_uint_le(filter.count, BPF_MAXINSNS);
	return filter;
}

/* "" if the number has none. */
static const char *name_of(struct pool *pool, int number)
{
	char *const name = syscall_name_of(number);
	const char *const copy = pool_strdup(pool, name ? name : "");
	free(name);
	return copy;
}

static void assert_every_number(struct pool *pool, const struct filter *filter, const char *allowed,
				const char *denied)
{
	for (int number = 0; number < NUMBERS; number++) {
		const char *const name = name_of(pool, number);
		const uint32_t expected = !name[0]				    ? ABSENT
					  : text_has_word(denied, name)		    ? DENY
					  : text_has_word(allowed, name)	    ? ALLOW
					  : text_has_word(syscalls_dangerous, name) ? DENY
					  : text_has_word(syscalls_allowed, name)   ? ALLOW
										    : ABSENT;
		/* With no family at all, socketpair would meet its exception. */
		const uint64_t first = text_equal(name, "socketpair") ? AF_UNIX : 0;
		const uint32_t got =
			run_call(filter, (struct seccomp_data){ .nr = number, .args = { first } });
		if (got != expected)
			ck_abort_msg("call %d (%s): got %#x, not %#x", number, name, got, expected);
	}
}

START_TEST(every_number_gets_the_verdict_of_its_list)
{
	AUTO_POOL struct pool pool = { 0 };
	const struct filter filter = compile(&pool, "", "");
	assert_every_number(&pool, &filter, "", "");
}
END_TEST

START_TEST(the_default_filter_is_short_and_so_quick_to_load)
{
	AUTO_POOL struct pool pool = { 0 };
	ck_assert_uint_le(compile(&pool, "", "").count, 280);
}
END_TEST

START_TEST(any_policy_changes_the_calls_that_it_names_and_no_other)
{
	AUTO_POOL struct pool pool = { 0 };
	uint64_t state = UINT64_C(0x9e3779b97f4a7c15) * (uint64_t)_i;
	const char *lists[2] = { "", "" };
	for (int number = 0; number < NUMBERS; number++) {
		const char *const name = name_of(&pool, number);
		for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
			if (name[0] && seeded_next(&state) % (UINT64_C(1) << _i) == 0)
				lists[i] = pool_printf(&pool, "%s %s", name, lists[i]);
	}
	const struct filter filter = compile(&pool, lists[0], lists[1]);
	assert_every_number(&pool, &filter, lists[0], lists[1]);
}
END_TEST

START_TEST(every_listed_name_is_a_call_and_is_in_one_list)
{
	AUTO_POOL struct pool pool = { 0 };
	const struct strings names = list_of(&pool, _i ? syscalls_dangerous : syscalls_allowed);
	VECTOR_EACH(name, &names) {
		ck_assert_msg(syscall_name_resolve(*name) != __NR_SCMP_ERROR,
			      "%s is no system call", *name);
		ck_assert_msg(!text_has_word(_i ? syscalls_allowed : syscalls_dangerous, *name),
			      "%s is in both", *name);
	}
}
END_TEST

START_TEST(no_call_of_another_abi_gets_through)
{
	static const uint32_t abis[] = { SCMP_ARCH_X86, SCMP_ARCH_X86_64, SCMP_ARCH_ARM,
					 SCMP_ARCH_AARCH64, UINT32_MAX };
	AUTO_POOL struct pool pool = { 0 };
	const struct filter filter =
		_i ? compile(&pool, "mount ioctl", "read") : compile(&pool, "", "");
	for (int number = 0; number < NUMBERS; number++) {
		for (size_t i = 0; i < ARRAY_SIZE(abis); i++)
			if (abis[i] != seccomp_arch_native() &&
			    run_call(&filter, (struct seccomp_data){ .nr = number,
								     .arch = abis[i] }) != KILL)
				ck_abort_msg("call %d of ABI %#x is not fatal", number, abis[i]);

		const int strays[] = { number | X32_BIT, -number - 1, INT32_MIN + number };
		for (size_t i = 0; i < ARRAY_SIZE(strays); i++) {
			const uint32_t got =
				run_call(&filter, (struct seccomp_data){ .nr = strays[i] });
			if (got != KILL && got != ABSENT)
				ck_abort_msg("call %#x gets %#x", (unsigned)strays[i], got);
		}
	}
}
END_TEST

static const struct {
	const char *name;
	uint64_t args[4];
	uint32_t by_default, when_allowed;
} cases[] = {
	{ "mount", { 0 }, DENY, ALLOW },
	{ "bpf", { 0 }, DENY, ALLOW },
	{ "clone3", { 0 }, ABSENT, ALLOW },
	{ "openat2", { 0 }, ABSENT, ALLOW },
	{ "io_uring_setup", { 0 }, ABSENT, ALLOW },
	{ "clone", { SIGCHLD }, ALLOW, ALLOW },
	{ "clone", { CLONE_NEWUSER | SIGCHLD }, DENY, ALLOW },
	{ "unshare", { CLONE_FS }, ALLOW, ALLOW },
	{ "unshare", { CLONE_NEWUSER | CLONE_NEWNS | HIGH }, DENY, ALLOW },
	{ "ioctl", { 0, TCGETS }, ALLOW, ALLOW },
	{ "ioctl", { 0, TIOCSTI }, DENY, ALLOW },
	{ "ioctl", { 0, TIOCSTI | HIGH }, DENY, ALLOW },
	{ "ioctl", { 0, TIOCLINUX | HIGH }, DENY, ALLOW },
	{ "ioctl", { 0, TIOCSETD }, DENY, ALLOW },
	{ "personality", { ADDR_NO_RANDOMIZE }, ALLOW, ALLOW },
	{ "personality", { UINT32_MAX }, ALLOW, ALLOW },
	{ "personality", { READ_IMPLIES_EXEC | HIGH }, DENY, ALLOW },
	{ "personality", { MMAP_PAGE_ZERO }, DENY, ALLOW },
	{ "personality", { READ_IMPLIES_EXEC | 0x80000000U }, DENY, ALLOW },
	{ "socket", { AF_NETLINK, SOCK_RAW, NETLINK_AUDIT }, DENY, ALLOW },
	{ "socket", { AF_NETLINK | HIGH, SOCK_RAW, NETLINK_NETFILTER }, DENY, ALLOW },
	{ "socketpair", { AF_TIPC }, DENY, ALLOW },
	{ "prlimit64", { 0, 0, 1 }, ALLOW, ALLOW },
	{ "prlimit64", { 1, 0, 0 }, ALLOW, ALLOW },
	{ "prlimit64", { 1 | HIGH, 0, HIGH }, DENY, DENY },
	{ "seccomp", { SECCOMP_SET_MODE_FILTER }, ALLOW, ALLOW },
	{ "seccomp",
	  { SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER | HIGH },
	  BUSY,
	  BUSY },
	{ "fchmod", { 0, 01777 }, ALLOW, ALLOW },
	{ "fchmod", { 0, 04755 }, DENY, DENY },
	{ "fchmodat", { 0, 0, 02755 | HIGH }, DENY, DENY },
	{ "mknodat", { 0, 0, S_IFREG | 04755 }, DENY, DENY },
	{ "openat", { 0, 0, O_CREAT, 0755 }, ALLOW, ALLOW },
	{ "openat", { 0, 0, O_DIRECTORY, 06755 }, ALLOW, ALLOW },
	{ "openat", { 0, 0, O_CREAT | O_WRONLY, 04755 }, DENY, DENY },
	{ "openat", { 0, 0, O_TMPFILE | O_RDWR, 02755 }, DENY, DENY },
};

START_TEST(arguments_decide_and_only_some_rules_can_be_lifted)
{
	AUTO_POOL struct pool pool = { 0 };
	struct seccomp_data call = { .nr = seccomp_syscall_resolve_name(cases[_i].name) };
	memcpy(call.args, cases[_i].args, sizeof(cases[_i].args));
	const struct filter filter_default = compile(&pool, "", "");
	const struct filter allowing = compile(&pool, cases[_i].name, "");
	const struct filter denying = compile(&pool, cases[_i].name, cases[_i].name);
	ck_assert_uint_eq(run_call(&filter_default, call), cases[_i].by_default);
	ck_assert_uint_eq(run_call(&allowing, call), cases[_i].when_allowed);
	ck_assert_uint_eq(run_call(&denying, call), cases[_i].by_default == BUSY ? BUSY : DENY);
}
END_TEST

START_TEST(four_socket_families_are_open_and_high_bits_open_no_more)
{
	AUTO_POOL struct pool pool = { 0 };
	const struct filter filter_default = compile(&pool, "", "");
	for (uint64_t family = 1; family < 300; family++) {
		const bool is_open = family == AF_UNIX || family == AF_INET || family == AF_INET6 ||
				     family == AF_NETLINK;
		struct seccomp_data call = { .nr = SCMP_SYS(socket), .args = { family } };
		ck_assert_uint_eq(run_call(&filter_default, call), is_open ? ALLOW : DENY);
		call.args[0] |= HIGH;
		ck_assert(is_open || run_call(&filter_default, call) == DENY);
	}
}
END_TEST

static uint32_t run_named(const struct filter *filter, const char *name, uint64_t second,
			  uint64_t third, uint64_t fourth)
{
	return run_call(filter, (struct seccomp_data){ .nr = seccomp_syscall_resolve_name(name),
						       .args = { 0, second, third, fourth } });
}

START_TEST(watching_a_call_never_lets_a_denied_use_of_it_go_on)
{
	static const struct syscall_rule rules[] = {
		{ "openat", .tests = { { ARGUMENT_HAS_ANY, LOW_HALF(2), O_CREAT } } },
		{ .name = "renameat" },
		{ .name = "unlinkat" },
		{ .name = "mount" },
		{ .name = "openat2" },
		{ .name = NULL },
	};
	AUTO_POOL struct pool pool = { 0 };
	struct syscall_lists lists = { .deny = list_of(&pool, "unlinkat") };
	VECTOR_PUSH(&pool, &lists.watched, rules);
	const struct filter filter = filter_for_command(&pool, &lists);
	ck_assert_uint_eq(run_named(&filter, "renameat", 0, 0, 0), FILTER_WATCHED);
	ck_assert_uint_eq(run_named(&filter, "openat", 0, O_CREAT, 0644), FILTER_WATCHED);
	ck_assert_uint_eq(run_named(&filter, "openat", 0, O_RDONLY, 0), ALLOW);
	ck_assert_uint_eq(run_named(&filter, "openat", 0, O_CREAT, 04755), DENY);
	ck_assert_uint_eq(run_named(&filter, "unlinkat", 0, 0, 0), DENY);
	ck_assert_uint_eq(run_named(&filter, "mount", 0, 0, 0), DENY);
	ck_assert_uint_eq(run_named(&filter, "openat2", 0, 0, 0), ABSENT);
}
END_TEST

START_TEST(a_monitor_can_start_nothing_and_reach_nothing)
{
	AUTO_POOL struct pool pool = { 0 };
	/* What the command is allowed does not widen it. */
	const struct syscall_lists lists = { .allow = list_of(&pool, "mount bpf") };
	const struct filter filter = filter_for_monitor(&pool, &lists);
	const struct strings closed = list_of(
		&pool,
		"execve execveat clone clone3 socket connect ptrace mount bpf unshare prctl");
	VECTOR_EACH(name, &closed)
		ck_assert_uint_eq(run_named(&filter, *name, 0, 0, 0), ABSENT);
	ck_assert_uint_eq(run_named(&filter, "ioctl", TIOCSTI, 0, 0), SECCOMP_RET_ERRNO | ENOTTY);
	ck_assert_uint_eq(run_named(&filter, "ioctl", SECCOMP_IOCTL_NOTIF_RECV, 0, 0), ALLOW);
	ck_assert_uint_eq(run_named(&filter, "wait4", 0, 0, 0), ALLOW);
}
END_TEST

/* The kernel takes the result that ranks first among a process's filters, or of equals the newest.
 */
START_TEST(the_filter_of_init_never_overrules_a_command)
{
	AUTO_POOL struct pool pool = { 0 };
	const struct syscall_lists lists = { .allow = list_of(&pool, "bpf io_uring_setup"),
					     .deny = list_of(&pool, "socket clone3") };
	const struct filter init = filter_for_init(&pool, &lists);
	const struct filter command = filter_for_command(&pool, &lists);
	for (int number = 0; number < NUMBERS; number++) {
		const struct seccomp_data call = { .nr = number };
		ck_assert_uint_ge(run_call(&init, call), run_call(&command, call));
	}
	ck_assert_uint_eq(run_named(&init, "keyctl", 0, 0, 0), DENY);
	ck_assert_uint_eq(run_named(&init, "mount", 0, 0, 0), DENY);
}
END_TEST

void filter_add_tests(TCase *tests)
{
	tcase_add_test(tests, every_number_gets_the_verdict_of_its_list);
	tcase_add_test(tests, the_default_filter_is_short_and_so_quick_to_load);
	tcase_add_loop_test(tests, any_policy_changes_the_calls_that_it_names_and_no_other, 1, 7);
	tcase_add_loop_test(tests, every_listed_name_is_a_call_and_is_in_one_list, 0, 2);
	tcase_add_loop_test(tests, no_call_of_another_abi_gets_through, 0, 2);
	tcase_add_loop_test(tests, arguments_decide_and_only_some_rules_can_be_lifted, 0,
			    ARRAY_SIZE(cases));
	tcase_add_test(tests, four_socket_families_are_open_and_high_bits_open_no_more);
	tcase_add_test(tests, watching_a_call_never_lets_a_denied_use_of_it_go_on);
	tcase_add_test(tests, a_monitor_can_start_nothing_and_reach_nothing);
	tcase_add_test(tests, the_filter_of_init_never_overrules_a_command);
}
