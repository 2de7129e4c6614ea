/* When a full cgroup is lent room for its page cache, and when it loses it. */
#include "jail.h"
#include "limits/thrash.h"

static const uint64_t KIB = 1 << 10, MIB = 1 << 20;

static const struct span {
	uint64_t limit_mib, first_cache_kib, cache_kib, major_faults, lent_mib;
} SPANS[] = {
	{ 32, 100, 100, 1, 1 },		 { 32, 100, 100, 0, 0 },
	{ 32, 1020, 1020, 250, 1 },	 { 32, 1024, 100, 250, 0 },
	{ 32, 100, 1024, 250, 0 },	 { 256, 4092, 4092, 250, 4 },
	{ 256, 4096, 4096, 250, 0 },	 { 65536, 16380, 16380, 250, 16 },
	{ 65536, 16384, 16384, 250, 0 },
};

static struct thrash after(const struct span *span)
{
	const uint64_t limit = span->limit_mib * MIB;
	struct paging sample = { .at_us = 1,
				 .cache_bytes = span->first_cache_kib * KIB,
				 .major_faults = 9 };
	struct thrash thrash = { 0 };
	ck_assert(!thrash_add_sample(&thrash, 1, &sample, limit));
	sample.at_us += THRASH_SPAN_US;
	sample.cache_bytes = span->cache_kib * KIB;
	sample.major_faults += span->major_faults;
	ck_assert_int_eq(thrash_add_sample(&thrash, 2, &sample, limit), span->lent_mib > 0);
	return thrash;
}

START_TEST(room_is_lent_only_to_a_job_that_has_none_and_keeps_faulting)
{
	const uint64_t limit = SPANS[_i].limit_mib * MIB;
	const struct memory_marks marks = thrash_marks(after(&SPANS[_i]).room, limit);
	ck_assert_uint_eq(marks.max_bytes, limit + SPANS[_i].lent_mib * MIB);
	ck_assert_uint_eq(marks.high_bytes, marks.max_bytes);
}
END_TEST

START_TEST(room_is_lost_only_after_a_whole_span_over_the_limit)
{
	static const struct {
		uint64_t later_us, excess, high_mib, max_mib;
	} steps[] = {
		{ THRASH_SPAN_US, 0, 33, 33 },	   { THRASH_SPAN_US, 1, 32, 33 },
		{ THRASH_SPAN_US, 0, 33, 33 },	   { 1, 1, 32, 33 },
		{ THRASH_SPAN_US - 1, 1, 32, 33 }, { 1, 1, 32, 32 },
	};
	struct thrash thrash = after(&SPANS[0]);
	for (size_t i = 0; i < sizeof(steps) / sizeof(*steps); i++) {
		const enum room before = thrash.room;
		const struct paging sample = { .at_us = thrash.last.at_us + steps[i].later_us,
					       .other_bytes = 32 * MIB + steps[i].excess };
		const bool has_changed = thrash_add_sample(&thrash, 2, &sample, 32 * MIB);
		ck_assert_int_eq(has_changed, thrash.room != before);
		const struct memory_marks marks = thrash_marks(thrash.room, 32 * MIB);
		ck_assert_uint_eq(marks.high_bytes, steps[i].high_mib * MIB);
		ck_assert_uint_eq(marks.max_bytes, steps[i].max_mib * MIB);
	}
}
END_TEST

START_TEST(samples_are_rare_until_room_is_lent)
{
	const struct thrash without = after(&SPANS[1]), with = after(&SPANS[0]);
	const uint64_t due_us = without.last.at_us + THRASH_SPAN_US;
	ck_assert(!thrash_wants_sample(&(struct thrash){ 0 }, 0, due_us));
	ck_assert(!thrash_wants_sample(&without, 2, due_us));
	ck_assert(!thrash_wants_sample(&without, 3, due_us - 1));
	ck_assert(thrash_wants_sample(&without, 3, due_us));
	ck_assert(thrash_wants_sample(&with, 2, with.last.at_us));
}
END_TEST

void thrash_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, room_is_lent_only_to_a_job_that_has_none_and_keeps_faulting, 0,
			    sizeof(SPANS) / sizeof(*SPANS));
	tcase_add_test(tests, room_is_lost_only_after_a_whole_span_over_the_limit);
	tcase_add_test(tests, samples_are_rare_until_room_is_lent);
}
