/*
 * Writing the changes to the task dir. Each is made in one step, and the layer is dropped only when
 * all are on disk. Until then a journal in the layer says that the work has to be finished.
 */
#pragma once

#include "review/changes.h"

#define APPLY_JOURNAL "applying"

int apply_check(const struct trees *trees, bool overwrites, struct changes *changes,
		struct error *err);
int apply_all(const struct trees *trees, bool overwrites, uint64_t *count, struct error *err);

/* `trees` need have only its layer_fd, if the layer's upper folder is gone. */
int apply_resume(const struct trees *trees, struct error *err);
