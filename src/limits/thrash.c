#include "limits/thrash.h"

enum {
	/* Even a slow disk serves faults more often than this to a job that does little else. */
	MOST_US_PER_FAULT = 100000
};

bool thrash_wants_sample(const struct thrash *thrash, uint64_t times_full, uint64_t now_us)
{
	return times_full != thrash->last.times_full &&
	       now_us - thrash->last.at_us >= THRASH_SPAN_US;
}

void thrash_add_sample(struct thrash *thrash, const struct paging *sample)
{
	const struct paging *const last = &thrash->last;
	const uint64_t span_us = sample->at_us - last->at_us;
	const uint64_t least_faults = span_us / MOST_US_PER_FAULT;
	thrash->was_thrashing = last->at_us &&
				sample->major_faults - last->major_faults >= least_faults &&
				sample->refaults - last->refaults >= least_faults &&
				sample->user_us - last->user_us < span_us / 2;
	thrash->last = *sample;
}

bool thrash_is_current(const struct thrash *thrash, uint64_t now_us)
{
	return thrash->was_thrashing && now_us - thrash->last.at_us < THRASH_RECENT_US;
}
