/*
 * Telling that a cgroup is out of memory where the kernel will not. It raises no OOM event while it
 * can evict a page, even one that the job must read back before it can take another step.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct paging {
	uint64_t at_us;
	uint64_t cache_bytes;			/* of files on disks, which can be evicted */
	uint64_t major_faults, read_back_bytes; /* since the cgroup was made */
};

struct thrash {
	struct paging last;
	unsigned bad_spans; /* in a row, each from one sample to the next */
};

bool thrash_wants_sample(const struct thrash *thrash, uint64_t now_us);

/* Takes a sample that was wanted. True once the job has thrashed for long enough to be stopped. */
bool thrash_add_sample(struct thrash *thrash, const struct paging *sample, uint64_t limit_bytes);
