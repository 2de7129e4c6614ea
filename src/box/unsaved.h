/* The work that only a box has: saving it in a commit, and not losing it with the box. */
#pragma once

#include "box/box.h"

/* Puts the box's work on the host's branch sbx/NAME, and says on stdout what it did. */
int unsaved_commit(struct box *box, const char *message, struct error *err);

/* A phrase for each kind of work that only the box has. What cannot be checked counts as such. */
struct strings unsaved_list(struct box *box);

/*
 * Stops the box and removes it. Unless `is_forced`, a box that has unsaved work is refused, with
 * that work named.
 */
int unsaved_remove_box(struct box *box, bool is_forced, struct error *err);
