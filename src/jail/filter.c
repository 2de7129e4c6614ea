#include "jail/filter.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/text.h"
#include "jail/syscalls.h"

int filter_choose(struct pool *pool, const struct policy *policy, struct filter *filter,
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

static int load(const struct sock_filter *code, size_t length, unsigned flags, struct error *err)
{
	const struct sock_fprog program = { (unsigned short)length, (struct sock_filter *)code };
	const long result = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program);
	return result < 0 ? error_set(err, errno, "cannot load the filter") : (int)result;
}

int filter_load(const struct filter *filter, int *listener_fd, struct error *err)
{
	*listener_fd = load(filter->code, filter->length, SECCOMP_FILTER_FLAG_NEW_LISTENER, err);
	return *listener_fd < 0 ? -1 : 0;
}

int filter_load_unreported(const struct filter *filter, struct error *err)
{
	struct sock_filter code[BPF_MAXINSNS];
	for (size_t i = 0; i < filter->length; i++) {
		code[i] = filter->code[i];
		if (code[i].code == (BPF_RET | BPF_K) && code[i].k == SECCOMP_RET_USER_NOTIF)
			code[i].k = SECCOMP_RET_ERRNO | EPERM;
	}
	return load(code, filter->length, 0, err);
}
