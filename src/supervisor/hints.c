#include "supervisor/hints.h"

#include <errno.h>
#include <limits.h>
#include <sys/wait.h>

#include "base/process.h"
#include "base/text.h"
#include "jail/environment.h"

enum {
	MAX_SCRIPT_COMMANDS = 64
};

static const char *explain_unseen(struct pool *pool, const struct plan *plan, const char *name)
{
	char found[PATH_MAX];
	struct resolved resolved;
	struct error missing;
	const char *const jail_path = environment_get(plan->environment, "PATH");
	if (!strchr(name, '/') && environment_find_program(jail_path, name, found) == 0 &&
	    found[0] == '/' && view_shows(pool, &plan->view, found))
		return NULL;
	if (environment_find_program(getenv("PATH"), name, found) != 0 || found[0] != '/' ||
	    view_shows(pool, &plan->view, found) ||
	    path_resolve(pool, found, &resolved, &missing) < 0)
		return NULL;

	/* A symlink on the PATH needs its target too. */
	const char *flags = "";
	const char *const dir = path_parent(pool, found), *const real_dir =
								  path_parent(pool, resolved.path);
	if (!view_shows(pool, &plan->view, dir))
		flags = pool_printf(pool, " --ro %s", text_shell_quote(pool, dir));
	if (!text_equal(dir, real_dir) && !view_shows(pool, &plan->view, real_dir))
		flags = pool_printf(pool, "%s --ro %s", flags, text_shell_quote(pool, real_dir));
	return pool_printf(pool, "%s is at %s on the host, which the jail does not see%s%s", name,
			   found, flags[0] ? "; grant it with" : "", flags);
}

/* A guess, good enough for a hint: the first word after each separator. */
static const char *explain_script(struct pool *pool, const struct plan *plan, const char *script)
{
	char *rest = pool_strdup(pool, script);
	for (int count = 0; rest && count < MAX_SCRIPT_COMMANDS; count++) {
		char *word = strsep(&rest, ";&|()\n");
		word += strspn(word, " \t");
		word[strcspn(word, " \t<>")] = '\0';
		const char *const hint = word[0] ? explain_unseen(pool, plan, word) : NULL;
		if (hint)
			return hint;
	}
	return NULL;
}

static const char *explain_not_found(struct pool *pool, const struct plan *plan,
				     const struct call *call)
{
	if (call->style == CALL_SHELL)
		return NULL;
	const char *const hint =
		call->style == CALL_SCRIPT ? NULL : explain_unseen(pool, plan, call->words[0]);
	const bool may_be_script =
		call->style == CALL_SCRIPT || (call->style == CALL_PROGRAM && !call->words[1]);
	return hint || !may_be_script ? hint : explain_script(pool, plan, call->words[0]);
}

const char *hints_explain(struct pool *pool, const struct policy *policy, const struct call *call,
			  int wait_status, int exec_errno)
{
	const int status = process_shell_status(wait_status);
	const char *hint = NULL;
	struct plan plan;
	struct error unknown;
	if (status == EXIT_NOT_FOUND && plan_sketch(pool, policy, &plan, &unknown) == 0)
		hint = explain_not_found(pool, &plan, call);
	else if (status == EXIT_NOT_EXECUTABLE && policy->exec.restricted)
		hint = "exec.allow limits which programs may start; add one with --allow-exec";
	else if (WIFSIGNALED(wait_status) && WTERMSIG(wait_status) == SIGSYS)
		hint = "the command died of SIGSYS, as a program does that makes 32-bit system "
		       "calls; "
		       "a jail runs only the host's own ABI";
	if (!exec_errno)
		return hint;
	return pool_printf(pool, "cannot run %s: %s%s%s", call->words[0], strerror(exec_errno),
			   hint ? "; " : "", hint ? hint : "");
}
