/*
 * Writing held changes to the task dir. Nothing there changes until all of them are staged
 * (steps.h), and the layer keeps each until it is on the disk. So an apply that is cut off is
 * finished by running it again: what it has written no longer differs.
 */
#pragma once

#include <stdatomic.h>

#include "review/review.h"
#include "review/trees.h"

struct apply {
	struct apply_request request;
	int outside_fd; /* see outside.h */
	atomic_bool is_cancelled;
	uint64_t count; /* of the changes that were written */
};

int apply_check(const struct trees *trees, const struct apply_request *request, struct error *err);
int apply_all(const struct trees *trees, struct apply *apply, struct error *err);
