/* Keeps sbxrun's own files from every jail: a jail that wrote one would choose its own rights. */
#pragma once

#include "plan/view.h"
#include "policy/policy.h"

/*
 * Makes the profiles, the report and the audit logs read-only, and hides the state folder, wherever
 * the view shows them. Call it after the grants are in the view and the audit log has been opened.
 * If the view shows the place of a state folder that is missing, it makes that folder.
 */
int seal_add(struct pool *pool, const struct policy *policy, struct view *view, struct error *err);

/* Lists the policy's audit log for later runs to protect. If that fails, adds to `weaker`. */
void seal_list_log(struct pool *pool, const struct policy *policy, const struct view *view,
		   struct strings *weaker);
