#include "limits/thrash.h"

enum {
	ROOM_SHARE = 64,
	LEAST_ROOM_BYTES = 1 << 20,
	MOST_ROOM_BYTES = 16 << 20,
};

static uint64_t room_bytes(uint64_t limit_bytes)
{
	const uint64_t share = limit_bytes / ROOM_SHARE;
	if (share < LEAST_ROOM_BYTES)
		return LEAST_ROOM_BYTES;
	return share < MOST_ROOM_BYTES ? share : MOST_ROOM_BYTES;
}

bool thrash_wants_sample(const struct thrash *thrash, uint64_t times_full, uint64_t now_us)
{
	return thrash->room != ROOM_NONE ||
	       (times_full != thrash->times_full && now_us - thrash->last.at_us >= THRASH_SPAN_US);
}

static enum room next_room(const struct thrash *thrash, const struct paging *sample,
			   uint64_t limit_bytes)
{
	const struct paging *const last = &thrash->last;
	const uint64_t room = room_bytes(limit_bytes);
	if (thrash->room == ROOM_NONE) {
		const bool is_starved =
			last->at_us && last->cache_bytes < room && sample->cache_bytes < room;
		return is_starved && sample->major_faults > last->major_faults ? ROOM_LENT
									       : ROOM_NONE;
	}
	if (sample->other_bytes <= limit_bytes)
		return ROOM_LENT;
	if (thrash->room == ROOM_RECALLED && sample->at_us - thrash->recalled_us >= THRASH_SPAN_US)
		return ROOM_NONE;
	return ROOM_RECALLED;
}

bool thrash_add_sample(struct thrash *thrash, uint64_t times_full, const struct paging *sample,
		       uint64_t limit_bytes)
{
	const enum room before = thrash->room;
	thrash->room = next_room(thrash, sample, limit_bytes);
	thrash->times_full = times_full;
	thrash->last = *sample;
	if (before == ROOM_LENT && thrash->room == ROOM_RECALLED)
		thrash->recalled_us = sample->at_us;
	return thrash->room != before;
}

struct memory_marks thrash_marks(enum room room, uint64_t limit_bytes)
{
	const uint64_t wide_bytes = limit_bytes + room_bytes(limit_bytes);
	return (struct memory_marks){ .high_bytes = room == ROOM_LENT ? wide_bytes : limit_bytes,
				      .max_bytes = room == ROOM_NONE ? limit_bytes : wide_bytes };
}
