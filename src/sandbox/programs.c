#include "sandbox/programs.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "plan/environment.h"
#include "plan/inside.h"

static int allow_listed(const struct landlock *landlock, const struct plan *plan,
			const struct policy_text *item, bool must_exist, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	char found[PATH_MAX];
	const bool is_path = strchr(item->text, '/');
	const int code = environment_find_program(
		environment_get(plan->environment, "PATH"),
		is_path ? path_join(&pool, plan->view.task_target, item->text) : item->text, found);
	if (code == ENOENT && (item->optional || !must_exist))
		return 0;
	if (code && !is_path)
		return error_set(err, 0,
				 "%s: %s is not a program on the jail's PATH; give its path",
				 item->origin, item->text);
	if (landlock_allow_program(landlock, found, err) < 0)
		return error_prefix(err, "%s", item->origin);
	return 0;
}

int programs_allow(const struct landlock *landlock, const struct plan *plan, bool needs_shell,
		   bool must_exist, struct error *err)
{
	if (!plan->policy->exec.restricted)
		return 0;
	/* The programs in an allowed folder need the system's loader, even with no shell. */
	if ((needs_shell ? landlock_allow_program(landlock, PLAN_SHELL, err)
			 : landlock_allow_loader(landlock, PLAN_SHELL, err)) < 0)
		return -1;
	/* It can start only what its caller could. */
	if (access(INSIDE_PROGRAM, F_OK) == 0 &&
	    landlock_allow_program(landlock, INSIDE_PROGRAM, err) < 0)
		return -1;
	VECTOR_EACH(item, &plan->policy->exec.allow)
		if (allow_listed(landlock, plan, item, must_exist, err) < 0)
			return error_refuse(err);
	return 0;
}
