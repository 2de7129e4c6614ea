/* When a full cgroup counts as thrashing. */
#include "jail.h"
#include "limits/thrash.h"

/* What happened in one second. */
static const struct span {
	uint64_t major_faults, refaults, user_ms;
	bool is_thrashing;
} SPANS[] = {
	{ 250, 250, 10, true },	  /* waits for its own pages */
	{ 10, 10, 499, true },	  /* the same, on a slow disk */
	{ 9, 250, 10, false },	  /* reads a large file again and again */
	{ 250, 0, 10, false },	  /* maps a large file, and reads it once */
	{ 250, 250, 500, false }, /* pages, but mostly computes */
};

static struct thrash after(const struct span *span)
{
	struct thrash thrash = { 0 };
	thrash_add_sample(&thrash, &(struct paging){ 1, 1, 900, 900, 0 });
	ck_assert(!thrash_is_current(&thrash, 1));
	thrash_add_sample(&thrash, &(struct paging){ 1000001, 2, 900 + span->major_faults,
						     900 + span->refaults, span->user_ms * 1000 });
	return thrash;
}

START_TEST(a_job_thrashes_if_it_mostly_waits_for_pages_that_it_has_lost)
{
	const struct thrash thrash = after(&SPANS[_i]);
	ck_assert_int_eq(thrash_is_current(&thrash, thrash.last.at_us), SPANS[_i].is_thrashing);
}
END_TEST

START_TEST(thrashing_that_has_ended_is_forgotten)
{
	const struct thrash thrash = after(&SPANS[0]);
	ck_assert(thrash_is_current(&thrash, thrash.last.at_us + THRASH_RECENT_US - 1));
	ck_assert(!thrash_is_current(&thrash, thrash.last.at_us + THRASH_RECENT_US));
}
END_TEST

START_TEST(only_a_cgroup_that_was_full_again_is_sampled)
{
	const struct thrash thrash = after(&SPANS[0]);
	const uint64_t due_us = thrash.last.at_us + THRASH_SPAN_US;
	ck_assert(!thrash_wants_sample(&(struct thrash){ 0 }, 0, due_us));
	ck_assert(!thrash_wants_sample(&thrash, 2, due_us));
	ck_assert(!thrash_wants_sample(&thrash, 3, due_us - 1));
	ck_assert(thrash_wants_sample(&thrash, 3, due_us));
}
END_TEST

void thrash_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, a_job_thrashes_if_it_mostly_waits_for_pages_that_it_has_lost, 0,
			    sizeof(SPANS) / sizeof(*SPANS));
	tcase_add_test(tests, thrashing_that_has_ended_is_forgotten);
	tcase_add_test(tests, only_a_cgroup_that_was_full_again_is_sampled);
}
