/* Updates the layer and its bases for what an apply does to the task dir. */
#pragma once

#include "layers/steps.h"

/*
 * Call it before the first swap. It records new bases, which say that the host's paths were in
 * order when the apply checked them. If the apply is cut off, the next one then does not take its
 * writes for the host's. On a full disk this can fail, which only leads to more conflicts.
 */
void settle_before(const struct apply *apply);

/* Takes the steps that are done out of the layer, and leaves the other changes in it. */
int settle_some(const struct apply *apply, struct error *err);

/* Removes all the changes, and ends the journal. `trees` need have only its layer_fd. */
int settle_all(const struct trees *trees, struct error *err);
