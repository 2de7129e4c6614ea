#include "record/denials.h"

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
	if (!text_equal(name, "ioctl"))
		return "it is outside the default filter";
	if ((unsigned)arguments[1] == TIOCSTI)
		return "TIOCSTI pushes input into a terminal";
	return (unsigned)arguments[1] == TIOCLINUX ? "TIOCLINUX pushes input into a console"
						   : "TIOCSETD loads terminal drivers";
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

/* Adds the count to an equal denial, and returns whether there was one. */
static bool count_again(struct denials *denials, const struct denial *denial)
{
	VECTOR_EACH(known, denials) {
		if (text_equal(known->kind, denial->kind) &&
		    text_equal(known->what, denial->what) &&
		    text_equal(known->hint, denial->hint)) {
			known->count += denial->count;
			return true;
		}
	}
	return false;
}

void denials_add(struct pool *pool, struct denials *denials, const struct denial *denial)
{
	AUTO_POOL struct pool scratch = { 0 };
	struct denial added = *denial;
	added.what = text_escape(&scratch, denial->what);
	added.hint = text_escape(&scratch, denial->hint);
	if (count_again(denials, &added))
		return;
	/* The loss of the gate is always listed. */
	if (denials->count >= MAX_KINDS && !text_equal(added.kind, "gate")) {
		added.what = "other";
		added.hint = "more kinds than are listed";
		if (count_again(denials, &added))
			return;
	}
	added.kind = pool_strdup(pool, added.kind);
	added.what = pool_strdup(pool, added.what);
	added.hint = pool_strdup(pool, added.hint);
	VECTOR_PUSH(pool, denials, added);
}

void denials_record(struct pool *pool, struct denials *denials, const struct policy *policy,
		    const struct denial_message *call)
{
	AUTO_POOL struct pool scratch = { 0 };
	const char *const what = pool_strndup(&scratch, call->what, sizeof(call->what));
	if (call->number == DENIAL_NETWORK || call->number == DENIAL_WRITE) {
		const bool is_write = call->number == DENIAL_WRITE;
		denials_add(
			pool, denials,
			&(struct denial){ is_write ? "write" : "net", what,
					  is_write ? "it is protected; a command needs \"with "
						     "write,clean\" to change it"
						   : "the analysis gave this command no network; "
						     "write \"with net=DEST\" before it",
					  1, true });
		return;
	}
	AUTO_FREE char *name = seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, call->number);
	denials_add(pool, denials,
		    &(struct denial){ "syscall", name ? name : "other",
				      name ? hint_for(&scratch, policy, name, call->arguments)
					   : "it has no known name",
				      1, true });
}
