#include "supervisor/denials.h"

#include <seccomp.h>
#include <sys/ioctl.h>

#include "base/cleanup.h"
#include "base/text.h"

enum {
	MAX_KINDS = 64
};

static const char *why_denied(struct pool *pool, const char *name, const uint64_t *arguments)
{
	if (text_has_word("clone unshare", name))
		return "a jail cannot make user namespaces";
	if (text_has_word("socket socketpair", name))
		return pool_printf(pool, "socket family %u, protocol %u, is closed",
				   (unsigned)arguments[0], (unsigned)arguments[2]);
	if (text_equal(name, "ioctl"))
		return (unsigned)arguments[1] == TIOCSTI ? "TIOCSTI pushes input into a terminal"
		       : (unsigned)arguments[1] == TIOCLINUX
			       ? "TIOCLINUX pushes input into a console"
			       : "TIOCSETD loads terminal drivers";
	return "it is outside the default filter";
}

static const char *hint_for(struct pool *pool, const struct policy *policy, const char *name,
			    const uint64_t *arguments)
{
	VECTOR_EACH(item, &policy->syscalls.deny)
		if (text_equal(item->text, name))
			return pool_printf(pool, "syscalls.deny lists it (%s)",
					   text_escape(pool, item->origin));
	if (text_has_word("chmod fchmod fchmodat creat mknod mknodat open openat", name))
		return "a jail cannot make set-user-ID or set-group-ID files";
	if (text_equal(name, "prlimit64"))
		return "a jail cannot change the limits of its init";
	return pool_printf(pool, "%s; --set syscalls.allow=%s lets it through the filter",
			   why_denied(pool, name, arguments), name);
}

void denials_record(struct pool *pool, struct denials *denials, const struct policy *policy,
		    const struct denial_message *call)
{
	AUTO_POOL struct pool scratch = { 0 };
	AUTO_FREE char *name = seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, call->number);
	const char *const hint = name ? hint_for(&scratch, policy, name, call->arguments) : NULL;
	VECTOR_EACH(denial, denials) {
		const bool is_last = denial == denials->items + MAX_KINDS;
		if (is_last ||
		    (name && text_equal(denial->what, name) && text_equal(denial->hint, hint))) {
			denial->count++;
			return;
		}
	}
	if (!name || denials->count == MAX_KINDS)
		VECTOR_PUSH(pool, denials,
			    (struct denial){ "other", "more kinds than are listed", 1 });
	else
		VECTOR_PUSH(pool, denials,
			    (struct denial){ pool_strdup(pool, name), pool_strdup(pool, hint), 1 });
}
