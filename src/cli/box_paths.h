/* The paths that follow a box's name on the command line. */
#pragma once

#include "box/box.h"
#include "cli/options.h"

/*
 * Gives each relative to the task dir, which is ".". As in git, they count from the current folder;
 * if that is outside the task dir, from the task dir. They need not exist.
 */
int box_paths_read(const struct box *box, const struct options *options, struct strings *paths,
		   struct error *err);
