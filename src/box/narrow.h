/* Narrowing a box: its rights only ever shrink. */
#pragma once

#include "box/box.h"

/*
 * Holds the policy that a call asks for against the box's. If it is narrower in more than its time
 * and output, the box is restarted with it, for good. A refusal leaves the box as it was.
 */
int narrow_box(struct box *box, const struct policy *wanted, struct error *err);
