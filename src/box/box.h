/*
 * A box: a named jail with a state folder. A supervisor of its own keeps it running between calls.
 *
 * The state folder holds the record (record.h), AUDIT_BOX_LOG, "layer" (the held changes of
 * fs.task = review) and "git" (the box's own git dir). The jail can write to the last two.
 */
#pragma once

#include "policy/policy.h"
#include "supervisor/audit.h"

struct box {
	struct pool *pool;
	const char *name;
	const char *dir; /* the state folder: absolute, with no symlink */
	int dir_fd;
	struct policy policy; /* anchored, with box_dir set */
	struct audit audit;
};

/* Opens a box that exists, and locks it: no call starts and no other command runs meanwhile. */
int box_open(struct pool *pool, const char *name, struct box *box, struct error *err);
void box_close(struct box *box);

bool box_is_running(const struct box *box);

/* Ends the box's processes, if it has any, and returns once its mounts are gone. */
int box_stop(struct box *box, struct error *err);

/*
 * Runs a bash script of sbxrun's own in the box's jail, starting the box if need be, with /dev/null
 * as stdin. It counts as no call, and limits.output does not bind it. `words` is the script, then
 * its arguments, then NULL. Returns its exit status, or -1 if it did not run to its end.
 */
int box_run_script(struct box *box, const char *const *words, int stdout_fd, int stderr_fd,
		   struct error *err);
