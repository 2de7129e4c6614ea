/* sbxrun inside a jail: a shorter time or output is applied, and any other change is refused. */
#include "cli/options.h"
#include "policy/ratchet.h"

static int refuse_change(const char *what, struct error *err)
{
	return error_set(err, 0,
			 "cannot change %s inside a jail, where only a shorter --time or "
			 "--max-output can be applied; set it on the sbxrun that starts the jail",
			 what);
}

int options_compose_in_jail(struct pool *pool, const struct options *options,
			    const struct policy *jail, struct policy *policy, struct error *err)
{
	if (options->box || options->cgroup)
		return refuse_change(options->box ? "the box" : "the cgroup", err);
	if (options_compose_over(pool, options, jail, policy, err) < 0)
		return -1;

	const char *const refused = policy_lasting_changes(pool, policy, jail);
	if (refused)
		return refuse_change(refused, err);
	return policy_within(pool, policy, jail, err) < 0 ? error_prefix(err, "inside a jail") : 0;
}
