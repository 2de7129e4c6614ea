/*
 * flow-check LINES...: prints the median microseconds of parsing and checking a program of each
 * size. The sizes take turns, and each is run once before it is timed, to fill the caches.
 */
#include <err.h>
#include <inttypes.h>
#include <stdio.h>

#include "../harness/launch.h"
#include "../unit/flow-facts.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "flow/parse.h"

enum {
	ROUNDS = 101
};

static struct bytes make_program(struct pool *pool, long count)
{
	struct strings lines = { 0 };
	for (long i = 0; i < count; i += 4)
		VECTOR_PUSH(pool, &lines,
			    pool_printf(pool,
					"v%ld=$(date +%%F)\n"
					"curl -fsS \"https://docs.example.org/$v%ld\" | grep -i "
					"timeout > notes.txt\n"
					"if grep -q green notes.txt; then s=up; else s=down; fi\n"
					"for f in src/*.c; do wc -l \"$f\" >> /tmp/counts; done",
					i, i));
	return text_bytes(text_list(pool, &lines, "\n"));
}

static uint64_t time_check(const struct facts *facts, struct bytes text)
{
	AUTO_POOL struct pool pool = { 0 };
	struct program program;
	struct rejection rejection;
	const uint64_t start_us = clock_now_us();
	if (!parse_program(&pool, text, &program, &rejection) ||
	    !check_program(&pool, facts, &program, &rejection))
		errx(1, "the program was rejected");
	return clock_now_us() - start_us;
}

int main(int argc, char **argv)
{
	AUTO_POOL struct pool pool = { 0 };
	const struct facts facts = make_facts(&pool);
	struct size {
		struct bytes text;
		uint64_t times_us[ROUNDS];
	} *const sizes = pool_alloc(&pool, (size_t)argc * sizeof(*sizes));
	for (int i = 1; i < argc; i++)
		sizes[i].text = make_program(&pool, strtol(argv[i], NULL, 10));
	for (size_t round = 0; round < ROUNDS; round++) {
		for (int i = 1; i < argc; i++) {
			time_check(&facts, sizes[i].text);
			sizes[i].times_us[round] = time_check(&facts, sizes[i].text);
		}
	}
	for (int i = 1; i < argc; i++)
		printf("%" PRIu64 "\n", launch_median(sizes[i].times_us, ROUNDS));
	return 0;
}
