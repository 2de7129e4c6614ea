/*
 * Recognising a job that thrashes at its cgroup's memory limit.
 *
 * The kernel raises no OOM event while it can evict a page, even one that the job must read back
 * before it can take another step. No rate of paging tells such a job from one that is slow and
 * will finish, so it is never stopped for that. If its time runs out, memory is named as the cause.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A cgroup's counters at one moment. */
struct paging {
	uint64_t at_us;
	uint64_t times_full; /* when pages had to be evicted for its own limit */
	uint64_t major_faults;
	uint64_t refaults; /* pages that were read back after an eviction */
	uint64_t user_us;  /* CPU time in the job's own code */
};

struct thrash {
	struct paging last;
	bool was_thrashing; /* between `last` and the sample before it */
};

enum {
	THRASH_SPAN_US = 400000,    /* the least time between two samples */
	THRASH_RECENT_US = 2000000, /* after this, a sample is out of date */
};

bool thrash_wants_sample(const struct thrash *thrash, uint64_t times_full, uint64_t now_us);
void thrash_add_sample(struct thrash *thrash, const struct paging *sample);
bool thrash_is_current(const struct thrash *thrash, uint64_t now_us);
