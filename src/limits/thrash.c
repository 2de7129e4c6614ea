#include "limits/thrash.h"

/*
 * Counts, not the kernel's pressure figures: those are off in some distributions, and a CPU quota
 * dilutes them.
 */
enum {
	SPAN_US = 500000,
	BAD_SPANS = 10,
	/* A job that leaves more than this for its cache is slow at worst, and may run on. */
	ROOM_SHARE = 64,
	LEAST_ROOM_BYTES = 1 << 20,
	MOST_ROOM_BYTES = 16 << 20,
	/* In one span. Even a spinning disk manages these. */
	MAJOR_FAULTS = 16,
	CACHE_TURNOVERS = 2,
};

static uint64_t room_bytes(uint64_t limit_bytes)
{
	const uint64_t share = limit_bytes / ROOM_SHARE;
	if (share < LEAST_ROOM_BYTES)
		return LEAST_ROOM_BYTES;
	return share < MOST_ROOM_BYTES ? share : MOST_ROOM_BYTES;
}

/* A sample can come late, so growth is scaled to one span. */
static uint64_t per_span(uint64_t from, uint64_t to, uint64_t elapsed_us)
{
	return to > from ? (uint64_t)((double)(to - from) * SPAN_US / (double)elapsed_us) : 0;
}

static bool is_bad(const struct paging *from, const struct paging *to, uint64_t limit_bytes)
{
	const uint64_t elapsed_us = to->at_us - from->at_us;
	const uint64_t cache_bytes =
		from->cache_bytes > to->cache_bytes ? from->cache_bytes : to->cache_bytes;
	return cache_bytes < room_bytes(limit_bytes) &&
	       per_span(from->major_faults, to->major_faults, elapsed_us) >= MAJOR_FAULTS &&
	       per_span(from->read_back_bytes, to->read_back_bytes, elapsed_us) >
		       cache_bytes * CACHE_TURNOVERS;
}

bool thrash_wants_sample(const struct thrash *thrash, uint64_t now_us)
{
	return now_us - thrash->last.at_us >= SPAN_US;
}

bool thrash_add_sample(struct thrash *thrash, const struct paging *sample, uint64_t limit_bytes)
{
	if (thrash->last.at_us && is_bad(&thrash->last, sample, limit_bytes))
		thrash->bad_spans++;
	else
		thrash->bad_spans = 0;
	thrash->last = *sample;
	return thrash->bad_spans >= BAD_SPANS;
}
