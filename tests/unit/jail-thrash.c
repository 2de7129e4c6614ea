/* When a cgroup's paging counts as being out of memory. */
#include "jail.h"
#include "limits/thrash.h"

static const uint64_t MIB = 1 << 20, SPAN_US = 500000;

/* What each span adds to the counters; the cache stays as it is. */
static const struct pace {
	uint64_t limit_mib, span_us, cache_kib, major_faults, read_back_kib;
	bool is_stopped;
} PACES[] = {
	{ 32, 500000, 100, 250, 25000, true },
	{ 32, 500000, 0, 16, 4, true },
	/* Room for the cache: at least 1M, a 64th of the limit, at most 16M. */
	{ 32, 500000, 1020, 250, 250000, true },
	{ 32, 500000, 1024, 250, 250000, false },
	{ 256, 500000, 4092, 250, 250000, true },
	{ 256, 500000, 4096, 250, 250000, false },
	{ 65536, 500000, 16380, 250, 250000, true },
	{ 65536, 500000, 16384, 250, 250000, false },
	/* Reading old files, with its code in memory; mapping files that it has not read before. */
	{ 32, 500000, 100, 15, 25000, false },
	{ 32, 500000, 100, 250, 200, false },
	/* As much as in the first, but over a minute. */
	{ 32, 60000000, 100, 250, 25000, false },
};

static bool step(struct thrash *thrash, const struct pace *pace)
{
	const struct paging sample = {
		.at_us = thrash->last.at_us + pace->span_us,
		.cache_bytes = pace->cache_kib << 10,
		.major_faults = thrash->last.major_faults + pace->major_faults,
		.read_back_bytes = thrash->last.read_back_bytes + (pace->read_back_kib << 10),
	};
	ck_assert(thrash_wants_sample(thrash, sample.at_us));
	ck_assert(!thrash_wants_sample(thrash, thrash->last.at_us + SPAN_US - 1));
	return thrash_add_sample(thrash, &sample, pace->limit_mib * MIB);
}

START_TEST(only_a_job_with_no_room_that_keeps_faulting_is_stopped)
{
	struct thrash thrash = { 0 };
	for (int sample = 1; sample < 20; sample++)
		ck_assert_int_eq(step(&thrash, &PACES[_i]), PACES[_i].is_stopped && sample >= 11);
}
END_TEST

START_TEST(a_span_of_relief_starts_the_count_again)
{
	const struct pace relief = { 32, SPAN_US, 100, 0, 0, false };
	struct thrash thrash = { 0 };
	for (int sample = 0; sample < 20; sample++)
		ck_assert(!step(&thrash, sample % 10 ? &PACES[0] : &relief));
	ck_assert(step(&thrash, &PACES[0]));
}
END_TEST

void thrash_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, only_a_job_with_no_room_that_keeps_faulting_is_stopped, 0,
			    sizeof(PACES) / sizeof(*PACES));
	tcase_add_test(tests, a_span_of_relief_starts_the_count_again);
}
