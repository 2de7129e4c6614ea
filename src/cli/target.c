#include "cli/target.h"

#include "box/narrow.h"
#include "plan/inside.h"
#include "plan/plan.h"
#include "policy/place.h"
#include "policy/ratchet.h"

const struct audit *target_audit(const struct target *target)
{
	return target->box.audit.fds[0] >= 0 ? &target->box.audit : &target->lone_audit;
}

void target_salvage(struct pool *pool, const struct options *options, struct target *target)
{
	struct error ignored;
	*target = (struct target){ .box = BOX_NONE,
				   .lone_audit = AUDIT_NONE,
				   .is_inside = inside_is_jail() };
	if (target->is_inside)
		return;
	if (options->box && box_open(pool, options->box, &target->box, &ignored) > 0) {
		target->policy = target->box.policy;
		target->policy.is_partial = true;
		return;
	}
	options_salvage(pool, options, &target->policy);

	/* A box that was read, but could not be opened, still says what its jails can write. */
	const struct policy *const of_box = &target->box.policy;
	if (of_box->box_dir)
		policy_inherit(pool, &target->policy, of_box, &ignored);
	audit_open(pool, &target->lone_audit, &target->policy, options->box, &ignored);
}

/* Returns 1, or 0 if another process has just made it. */
static int make_box(struct pool *pool, const char *name, struct target *target, struct error *err)
{
	/* Once anchored, the task dir no longer shows the symlinks that led to it. */
	struct plan plan;
	if (audit_open(pool, &target->lone_audit, &target->policy, name, err) < 0 ||
	    plan_sketch(pool, &target->policy, &plan, err) < 0 ||
	    policy_anchor(pool, &target->policy, err) < 0)
		return -1;
	const int made = box_create(pool, name, &target->policy, &target->box, err);
	if (made <= 0)
		return made;
	struct error ignored;
	if (box_open_audit(&target->box, err) < 0) {
		box_remove(&target->box, &ignored);
		return -1;
	}
	target->policy = target->box.policy;
	target->is_new = true;
	return 1;
}

/* Returns 1, or 0 if there is no such box. */
static int enter_box(struct pool *pool, const struct options *options, struct target *target,
		     struct error *err)
{
	struct box *const box = &target->box;
	const int found = box_open(pool, options->box, box, err);
	if (found <= 0)
		return found;
	box->cgroup_dir = options->cgroup;
	return options_compose_in_box(pool, options, &box->policy, &target->policy, err) < 0 ? -1
											     : 1;
}

static int find(struct pool *pool, const struct options *options, const char *box_prefix,
		struct target *target, struct error *err)
{
	for (int done = 0; !done;) {
		done = options->box ? enter_box(pool, options, target, err) : 0;
		if (done)
			return done < 0 ? -1 : 0;
		if (options_compose(pool, options, &target->policy, err) < 0)
			return -1;
		if (!box_prefix && target->policy.fs.task.value == TASK_REVIEW)
			box_prefix = "review";
		if (!options->box && !box_prefix)
			return audit_open(pool, &target->lone_audit, &target->policy, NULL, err);
		target->is_unnamed = !options->box;
		done = make_box(pool, options->box ? options->box : box_new_name(pool, box_prefix),
				target, err);
		if (done < 0)
			return -1;
	}
	target->box.cgroup_dir = options->cgroup;
	return 0;
}

int target_open(struct pool *pool, const struct options *options, const char *box_prefix,
		struct target *target, struct error *err)
{
	*target = (struct target){ .box = BOX_NONE,
				   .lone_audit = AUDIT_NONE,
				   .is_inside = inside_is_jail() };
	if (target->is_inside)
		return inside_read_policy(pool, &target->jail, err) < 0
			       ? -1
			       : options_compose_in_jail(pool, options, &target->jail,
							 &target->policy, err);
	if (find(pool, options, box_prefix, target, err) == 0)
		return 0;
	box_close(&target->box);
	audit_close(&target->lone_audit);
	target_salvage(pool, options, target);
	return -1;
}

int target_settle(struct target *target, struct error *err)
{
	return target->box.dir_fd < 0 ? 0 : narrow_box(&target->box, &target->policy, err);
}
