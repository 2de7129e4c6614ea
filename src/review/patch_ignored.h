/*
 * Summing up the changes that the host ignores. Git is asked in the host's own work trees, which
 * have none of the held changes, so what a job does to an ignore file or to its index hides
 * nothing.
 */
#pragma once

#include "layers/changes.h"
#include "review/broker.h"

/*
 * Sets `is_summed` for each of `changes` that is ignored, and returns a line for each folder of
 * those. A conflict is not summed up, nor is what lies at or below an ignored path in `named`,
 * which is sorted.
 */
struct strings patch_sum_ignored(const struct job *job, const struct changes *changes,
				 const struct strings *named, bool *is_summed);
