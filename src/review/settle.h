/* Bringing the layer into line with what an apply does to the task dir. */
#pragma once

#include "review/steps.h"

/*
 * Before the first swap: records that the steps' paths, and all other `changes` that are no
 * conflicts, were as the box expects at `checked_ns`. A later apply then does not take this one's
 * traces for the host's work. If the disk is too full for that, it may.
 */
void settle_before(const struct steps *steps, const struct changes *changes, int64_t checked_ns);

/* Takes the steps that are done out of the layer, and leaves the rest held. */
int settle_some(const struct steps *steps, struct error *err);

/* Empties the layer. `trees` need have only its layer_fd. */
int settle_all(const struct trees *trees, struct error *err);
