/* sbxrun mcp: an agent's tools, in one box. */
#include "tools/mcp.h"

#include "box/daemon.h"
#include "box/unsaved.h"
#include "cli/commands.h"
#include "cli/target.h"
#include "plan/host.h"

/* Whatever is wrong with the options is told at once, and not to the model. */
static int open_box(struct pool *pool, const struct options *options, struct target *target,
		    struct error *err)
{
	struct error ignored;
	if (options->report_path || options->report_fd >= 0)
		return error_set(err, 0, "sbxrun mcp writes no report; use --audit");
	if (target_open(pool, options, "mcp", target, err) < 0)
		return -1;
	if (target->is_inside)
		return error_set(err, 0,
				 "sbxrun mcp needs a box, which cannot be made inside a jail");
	if (target_settle(target, err) == 0 &&
	    (box_is_running(&target->box) || daemon_start(&target->box, false, err) == 0))
		return 0;
	host_diagnose(err);
	if (target->is_new)
		box_remove(&target->box, &ignored);
	return -1;
}

static int leave_own_box(struct pool *pool, const char *name, struct error *err)
{
	AUTO_BOX struct box box = BOX_NONE;
	const int found = box_open(pool, name, &box, err);
	if (found <= 0 || box_stop(&box, err) < 0)
		return found ? -1 : 0;
	if (unsaved_remove_box(&box, false, err) < 0)
		command_refuse(pool, err);
	return 0;
}

int mcp_main(struct pool *pool, char *const *args)
{
	struct options options;
	struct target target;
	struct error err;
	const int status = command_begin(pool, args, 0, &options, NULL);
	if (status != COMMAND_GO_ON)
		return status;
	if (open_box(pool, &options, &target, &err) < 0)
		return command_refuse(pool, &err);
	box_unlock(&target.box);
	if (mcp_serve(&target.box, &target.policy, &err) < 0 ||
	    (target.is_unnamed && leave_own_box(pool, target.box.name, &err) < 0))
		return command_refuse(pool, &err);
	return 0;
}
