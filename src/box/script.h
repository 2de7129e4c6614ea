/* sbxrun's own scripts, run in a box's jail. */
#pragma once

#include "box/box.h"

/*
 * Runs a bash script with /dev/null as stdin, starting the box if need be. It counts as no call,
 * and limits.output does not bind it. `words` is the script, then its arguments, then NULL. Returns
 * its exit status, or -1 if it did not run to its end.
 */
int box_run_script(struct box *box, const char *const *words, int stdout_fd, int stderr_fd,
		   struct error *err);
