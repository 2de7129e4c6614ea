/*
 * Git in a box: the box's own git dir appears where the host's stand-in would, and borrows the
 * host's objects through read-only mounts. The guards of the host's git data all stay.
 */
#pragma once

#include "git/job.h"
#include "plan/git.h"
#include "policy/policy.h"

/* In the jail, the host's "objects" and "modules/NAME/objects" are below this. */
#define GITBOX_BORROWED VIEW_OWN_DIR "/host-git"

/*
 * Call it after git_add(). It does nothing outside a box, or in one that has no git dir, except to
 * show policy->work_dir at GITJOB_FOLDER: writable, unless fs.task is none.
 */
int git_private_add(struct pool *pool, const struct policy *policy, struct view *view,
		    struct git_summary *summary, struct error *err);

/* Where the jail sees a host path of the task dir or of its git data. */
const char *gitbox_shown_at(struct pool *pool, const struct view *view, const char *path);

/* Whether the policy has a guard of this kind at or above a host path. */
bool gitbox_is_guarded(const struct view *view, const struct git_layout *layout, const char *path,
		       enum guard_kind kind);

/* Whether this part of a stand-in is an object store. */
bool gitbox_is_borrowed(const struct entry *part);

/* The folder where git on the host looks for hooks, resolved if it exists. */
const char *gitbox_hooks_dir(struct pool *pool, const struct git_layout *layout,
			     const struct git_settings *settings, const char *work_tree);

/* The folders of hooks in the task dir. A box works on copies, since the host runs the originals.
 */
struct strings gitbox_hook_folders(struct pool *pool, const struct view *view,
				   const struct git_layout *layout, const char *hooks_dir);
