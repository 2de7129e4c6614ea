/* What would be lost with a box. */
#pragma once

#include "box/box.h"

/* A phrase for each kind of work that only the box has. What cannot be checked counts as such. */
struct strings unsaved_list(struct box *box);

/*
 * Stops the box and removes it. Unless `is_forced`, a box that has unsaved work is refused, with
 * that work named.
 */
int unsaved_remove_box(struct box *box, bool is_forced, struct error *err);
