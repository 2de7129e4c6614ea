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
	return thrash->lent_bytes ||
	       (times_full != thrash->times_full && now_us - thrash->last.at_us >= THRASH_SPAN_US);
}

bool thrash_add_sample(struct thrash *thrash, uint64_t times_full, const struct paging *sample,
		       uint64_t limit_bytes)
{
	const struct thrash before = *thrash;
	const uint64_t room = room_bytes(limit_bytes);
	thrash->times_full = times_full;
	thrash->last = *sample;
	if (sample->held_bytes > limit_bytes)
		thrash->lent_bytes = 0;
	else if (before.last.at_us && before.last.cache_bytes < room &&
		 sample->cache_bytes < room && sample->major_faults > before.last.major_faults)
		thrash->lent_bytes = room;
	return thrash->lent_bytes != before.lent_bytes;
}
