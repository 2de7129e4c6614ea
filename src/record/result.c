#include "record/result.h"

#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/process.h"
#include "base/text.h"
#include "plan/host.h"

enum {
	MAX_KINDS = 64, /* of denials */
	MAX_DENIAL_LINES = 3,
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
	struct denial denial = { "syscall", "other", "it has no known name", 1, true };
	AUTO_FREE char *name = NULL;
	if (call->number == DENIAL_NETWORK || call->number == DENIAL_WRITE) {
		const bool is_write = call->number == DENIAL_WRITE;
		denial.kind = is_write ? "write" : "net";
		denial.what = pool_strndup(&scratch, call->what, sizeof(call->what));
		denial.hint = is_write ? "it is protected; a command needs \"with write,clean\" to "
					 "change it"
				       : "the analysis gave this command no network; write \"with "
					 "net=DEST\" before it";
	} else if ((name = seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, call->number))) {
		denial.what = name;
		denial.hint = hint_for(&scratch, policy, name, call->arguments);
	}
	denials_add(pool, denials, &denial);
}

void result_set_error(struct pool *pool, struct result *result, enum outcome outcome,
		      const struct error *err)
{
	result->outcome = outcome;
	result->exit_code = EXIT_REFUSED;
	result->signal = 0;
	result->limit = LIMIT_NONE;
	result->message = pool_strdup(pool, err->text);
}

void result_set_diagnosis(struct pool *pool, struct result *result, const struct error *err)
{
	struct error explained = *err;
	const bool is_refusal = host_diagnose(&explained) || err->is_refusal;
	result_set_error(pool, result, is_refusal ? OUTCOME_REFUSED : OUTCOME_FAILED, &explained);
}

void result_set_limit(struct result *result, enum limit_kind limit, const char *message)
{
	result->outcome = OUTCOME_LIMIT;
	result->exit_code = EXIT_LIMIT;
	result->signal = 0;
	const bool is_time =
		limit == LIMIT_TIME || limit == LIMIT_TOTAL_TIME || limit == LIMIT_CPU_TIME;
	result->limit = is_time && result->thrashing ? LIMIT_MEMORY : limit;
	result->message = is_time && result->thrashing ? result->thrashing : message;
}

void result_set_ending(struct pool *pool, struct result *result, int wait_status, int cancel)
{
	result->exit_code = process_shell_status(wait_status);
	result->signal = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0;
	result->outcome = cancel	   ? OUTCOME_CANCELLED
			  : result->signal ? OUTCOME_SIGNALED
					   : OUTCOME_EXITED;
	if (cancel)
		result->message = pool_printf(
			pool, "cancelled by SIG%s%s", sigabbrev_np(cancel),
			result->signal != SIGKILL ? "" : ", and killed when the grace ran out");
}

const char *result_describe(struct pool *pool, const struct result *result, bool quiet)
{
	const bool is_own_error =
		result->outcome == OUTCOME_REFUSED || result->outcome == OUTCOME_FAILED;
	const char *lines = "";
	if (result->message && (is_own_error || (!quiet && result->outcome != OUTCOME_CANCELLED)))
		lines = pool_printf(pool, "sbxrun: %s\n%s", text_escape(pool, result->message),
				    result->details ? result->details : "");

	if (quiet)
		return lines;
	if (result->note && result->has_started)
		lines = pool_printf(pool, "%ssbxrun: %s\n", lines, text_escape(pool, result->note));

	/* Many programs try a denied call and do well without it; it matters if they then fail. */
	const bool has_failed = result->exit_code != 0 && (result->outcome == OUTCOME_EXITED ||
							   result->outcome == OUTCOME_SIGNALED);
	size_t shown = 0;
	VECTOR_EACH(denial, &result->denials) {
		const char *const noun =
			text_equal(denial->kind, "syscall") ? "the system call " : "";
		if (text_equal(denial->kind, DENIAL_AUTORUN))
			lines = pool_printf(pool, "%ssbxrun: set aside %s: %s\n", lines,
					    denial->what, denial->hint);
		else if (has_failed && shown++ < MAX_DENIAL_LINES)
			lines = pool_printf(pool, "%ssbxrun: denied %s%s: %s\n", lines, noun,
					    denial->what, denial->hint);
	}
	return lines;
}
