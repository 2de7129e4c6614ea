#include "plan/plan.h"

#include <errno.h>

#include "base/cleanup.h"
#include "plan/autorun.h"
#include "plan/environment.h"
#include "plan/git_private.h"
#include "plan/grants.h"
#include "plan/idmap.h"
#include "plan/inside.h"
#include "plan/seal.h"
#include "plan/system.h"

/* A root caller holds a descriptor for each grant until init has started. */
static int make_room_for_trees(struct plan *plan, struct error *err)
{
	if (getrlimit(RLIMIT_NOFILE, &plan->spec.open_files) < 0)
		return error_set(err, errno, "cannot read the limit on open files");
	const struct rlimit most = { plan->spec.open_files.rlim_max,
				     plan->spec.open_files.rlim_max };
	if (plan->view.entries.count + 64 > plan->spec.open_files.rlim_cur &&
	    setrlimit(RLIMIT_NOFILE, &most) < 0)
		return error_set(err, errno, "cannot raise the limit on open files");
	return 0;
}

static int add_paths(struct pool *pool, const struct policy *policy, struct view *view,
		     struct error *err)
{
	if (grants_add(pool, policy, view, err) < 0 || system_add(pool, policy, view, err) < 0 ||
	    seal_add(pool, policy, view, err) < 0)
		return -1;
	inside_add(pool, policy, view);
	return 0;
}

static int add_git(struct pool *pool, struct plan *plan, struct error *err)
{
	const struct policy *const policy = plan->policy;
	struct view *const view = &plan->view;
	if (policy->is_git_filter)
		return git_filters_shape_view(pool, policy, view, err);
	if (git_add(pool, policy, view, &plan->git, err) < 0 ||
	    git_private_add(pool, policy, view, &plan->git, err) < 0)
		return -1;
	return git_filters_add(pool, policy, view, &plan->git, &plan->git_filters, err);
}

static int finish_view(struct pool *pool, struct plan *plan, struct error *err)
{
	if (zones_prepare(pool, plan->policy, &plan->view, &plan->zones, err) < 0 ||
	    view_finish(pool, &plan->view, err) < 0)
		return -1;
	zones_finish(pool, &plan->view, &plan->git, &plan->zones);
	return 0;
}

int plan_sketch(struct pool *pool, const struct policy *policy, struct plan *plan,
		struct error *err)
{
	struct view *const view = &plan->view;
	*plan = (struct plan){ .policy = policy, .identity.name = "" };
	if (add_paths(pool, policy, view, err) < 0 ||
	    git_add(pool, policy, view, &plan->git, err) < 0 || finish_view(pool, plan, err) < 0)
		return -1;
	plan->environment = environment_build(pool, policy, view, &plan->identity);
	return 0;
}

int plan_make(struct pool *pool, const struct policy *policy, struct trace *trace,
	      struct plan *plan, struct error *err)
{
	struct stopwatch watch = trace_start(trace, "supervisor");
	struct view *const view = &plan->view;
	*plan = (struct plan){ .policy = policy,
			       .spec.trace = trace,
			       .gate_broker_fd = -1,
			       .git_filters.socket_fd = -1 };
	if (add_paths(pool, policy, view, err) < 0)
		return -1;
	trace_lap(&watch, "paths");
	if (add_git(pool, plan, err) < 0)
		return -1;
	VECTOR_EACH(weakness, &plan->git.weaker)
		VECTOR_PUSH(pool, &plan->weaker, *weakness);
	trace_lap(&watch, "git");
	autorun_add(pool, policy, view);
	seal_list_log(pool, policy, view, &plan->weaker);
	trace_lap(&watch, "autorun");

	if (overlay_add(pool, policy, view, &plan->overlay, err) < 0)
		return -1;
	system_add_generated(pool, &plan->git, view);
	if (finish_view(pool, plan, err) < 0 || zones_check_links(policy, &plan->zones, err) < 0 ||
	    make_room_for_trees(plan, err) < 0)
		return -1;
	if (identity_choose(pool, view, &plan->identity, err) < 0)
		return error_in_step(err, "identity");
	system_name_user(pool, &plan->identity, view);
	if (plan->identity.weakness)
		VECTOR_PUSH(pool, &plan->weaker, plan->identity.weakness);
	trace_lap(&watch, "identity");

	plan->environment = environment_build(pool, policy, view, &plan->identity);
	plan->environment = git_add_variables(pool, view, &plan->git, plan->environment);
	if (plan_fill_spec(pool, plan, err) < 0)
		return -1;
	trace_lap(&watch, "environment");
	return 0;
}

bool plan_writes_host(const struct plan *plan)
{
	VECTOR_EACH(entry, &plan->view.entries)
		if (entry->kind == ENTRY_HOST && entry->writable && !entry->is_layered &&
		    !entry->is_own)
			return true;
	return false;
}

void plan_release(struct plan *plan)
{
	idmap_close_trees(&plan->view);
	overlay_release(&plan->overlay);
	fd_close(&plan->git_filters.socket_fd);
}
