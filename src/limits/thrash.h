/*
 * Getting a verdict from the kernel on a job that thrashes at its memory limit.
 *
 * The kernel raises no OOM event while it can evict a page, even one that the job must read back
 * before it can take another step. No rate of paging tells such a job from one that is slow and
 * will finish. So the limit is widened a little, for the page cache alone: a job that fits goes on,
 * and one that grows into the room loses it again, which the kernel answers with an OOM event.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct paging {
	uint64_t at_us, major_faults;
	uint64_t cache_bytes; /* of files on disks, which can be evicted */
	uint64_t other_bytes; /* all the rest */
};

enum room {
	ROOM_NONE,
	ROOM_LENT,
	/*
	 * More than cache is in it. Some of that may be the kernel's to free, which takes a moment,
	 * and a lower memory.max would kill the job meanwhile. A lower memory.high only presses.
	 */
	ROOM_RECALLED,
};

struct thrash {
	enum room room;
	uint64_t recalled_us;
	uint64_t times_full; /* at the last sample */
	struct paging last;
};

enum {
	THRASH_SPAN_US = 1000000 /* between samples until room is lent, and for a recall */
};

bool thrash_wants_sample(const struct thrash *thrash, uint64_t times_full, uint64_t now_us);

/* True if `room` has changed. */
bool thrash_add_sample(struct thrash *thrash, uint64_t times_full, const struct paging *sample,
		       uint64_t limit_bytes);

struct memory_marks {
	uint64_t high_bytes, max_bytes;
};

struct memory_marks thrash_marks(enum room room, uint64_t limit_bytes);
