/* sbxrun box diff. */
#pragma once

#include "box/box.h"
#include "cli/options.h"

int box_diff(struct box *box, const struct options *options, struct error *err);
