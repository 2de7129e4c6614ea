#include "sandbox/filter.h"

#include <errno.h>
#include <seccomp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "sandbox/bpf.h"
#include "sandbox/syscalls.h"

/* Since Linux 5.19: once init has taken a call, only a fatal signal interrupts it. */
#define WAIT_KILLABLE (1U << 5)

#define EMIT(...) VECTOR_PUSH(pool, &program, (struct sock_filter)__VA_ARGS__)

static int choose_by_lists(struct pool *pool, const struct policy *policy, struct filter *filter,
			   struct strings *weaker, struct error *err)
{
	const struct policy_list *const allow = &policy->syscalls.allow;
	const struct policy_list *const deny = &policy->syscalls.deny;
	if (!allow->count && !deny->count && filter_default.length) {
		*filter = filter_default;
		return 0;
	}

	VECTOR_EACH(item, deny)
		if (text_has_word("execve exit exit_group", item->text))
			return error_set(
				err, 0,
				"%s: no command can start or end without %s; remove it from "
				"syscalls.deny (exec.allow limits programs)",
				item->origin, item->text);
	VECTOR_EACH(item, allow)
		if (text_has_word(SYSCALLS_WITH_HIDDEN_MODES, item->text))
			VECTOR_PUSH(pool, weaker,
				    pool_printf(pool,
						"%s is allowed, so the jail can make set-id files; "
						"remove it from syscalls.allow",
						item->text));
	return filter_compile(pool, allow, deny, filter, err);
}

/* `base`, with the verdict FILTER_RENAME for each way to rename that it allows. */
static struct filter watch_renames(struct pool *pool, const struct filter *base)
{
	static const int numbers[] = {
#ifdef SYS_rename
		SYS_rename,
#endif
		SYS_renameat, SYS_renameat2
	};
	const uint32_t arch = seccomp_arch_native();
	struct bpf_program program = { 0 };
	EMIT(BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, arch)));
	EMIT(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, arch, 0, 0));
	EMIT(BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)));
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		const struct seccomp_data call = { .nr = numbers[i], .arch = arch };
		if (bpf_run(base->code, base->length, &call) != SECCOMP_RET_ALLOW)
			continue;
		EMIT(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)call.nr, 0, 1));
		EMIT(BPF_STMT(BPF_RET | BPF_K, FILTER_RENAME));
	}
	/* A call of another ABI goes straight to `base`. */
	program.items[1].jf = (uint8_t)(program.count - 2);
	for (size_t i = 0; i < base->length; i++)
		VECTOR_PUSH(pool, &program, base->code[i]);
	return (struct filter){ program.items, program.count };
}

int filter_choose(struct pool *pool, const struct policy *policy, struct filter *filter,
		  struct strings *weaker, struct error *err)
{
	if (choose_by_lists(pool, policy, filter, weaker, err) < 0)
		return -1;
	if (policy->fs.task.value == TASK_REVIEW || policy->fs.task.value == TASK_TEMP)
		*filter = watch_renames(pool, filter);
	return filter->length > BPF_MAXINSNS
		       ? error_set(err, 0, "the seccomp filter is too long; shorten syscalls.deny")
		       : 0;
}

static int load(const struct sock_filter *code, size_t length, unsigned flags, struct error *err)
{
	const struct sock_fprog program = { (unsigned short)length, (struct sock_filter *)code };
	const long result = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program);
	return result < 0 ? error_set(err, errno, "cannot load the filter") : (int)result;
}

int filter_load(const struct filter *filter, int *listener_fd, struct error *err)
{
	const unsigned flags = SECCOMP_FILTER_FLAG_NEW_LISTENER;
	*listener_fd = load(filter->code, filter->length, flags | WAIT_KILLABLE, err);
	if (*listener_fd < 0 && err->code == EINVAL)
		*listener_fd = load(filter->code, filter->length, flags, err);
	return *listener_fd < 0 ? -1 : 0;
}

int filter_load_unreported(const struct filter *filter, struct error *err)
{
	struct sock_filter code[BPF_MAXINSNS];
	for (size_t i = 0; i < filter->length; i++) {
		code[i] = filter->code[i];
		if (code[i].code == (BPF_RET | BPF_K) && code[i].k == SECCOMP_RET_USER_NOTIF)
			code[i].k = SECCOMP_RET_ERRNO | EPERM;
		if (code[i].code == (BPF_RET | BPF_K) && code[i].k == FILTER_RENAME)
			code[i].k = SECCOMP_RET_ALLOW;
	}
	return load(code, filter->length, 0, err);
}
