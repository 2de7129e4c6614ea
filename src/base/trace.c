#include "base/trace.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"

struct trace {
	atomic_uint count;
	struct lap {
		char name[56];
		uint64_t duration_us;
	} laps[63];
};

struct trace *trace_open(void)
{
	const char *const wanted = getenv("SBXRUN_TRACE");
	if (!wanted || !text_equal(wanted, "1"))
		return NULL;
	void *const trace = mmap(NULL, sizeof(struct trace), PROT_READ | PROT_WRITE,
				 MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	return trace == MAP_FAILED ? NULL : trace;
}

struct stopwatch trace_start(struct trace *trace, const char *process)
{
	return (struct stopwatch){ trace, process, trace ? clock_now_us() : 0 };
}

void trace_lap(struct stopwatch *watch, const char *step)
{
	if (!watch->trace)
		return;
	const uint64_t now_us = clock_now_us();
	const unsigned index = atomic_fetch_add(&watch->trace->count, 1);
	if (index < ARRAY_SIZE(watch->trace->laps)) {
		struct lap *const lap = &watch->trace->laps[index];
		snprintf(lap->name, sizeof(lap->name), "%s %s", watch->process, step);
		lap->duration_us = now_us - watch->last_us;
	}
	watch->last_us = clock_now_us();
}

void trace_print(const struct trace *trace)
{
	for (size_t i = 0; trace && i < trace->count && i < ARRAY_SIZE(trace->laps); i++)
		fprintf(stderr, "sbxrun-trace %.*s %" PRIu64 "\n", (int)sizeof(trace->laps[i].name),
			trace->laps[i].name, trace->laps[i].duration_us);
}
