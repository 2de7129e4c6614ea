/* How long each step of a start takes, when $SBXRUN_TRACE asks. A NULL trace records nothing. */
#pragma once

#include <stdint.h>

struct trace;

/* One process's or thread's run of steps. */
struct stopwatch {
	struct trace *trace;
	const char *process;
	uint64_t last_us;
};

/* NULL unless tracing is on. Forked children write to the same trace. */
struct trace *trace_open(void);

struct stopwatch trace_start(struct trace *trace, const char *process);

/* Records the time since the last lap. */
void trace_lap(struct stopwatch *watch, const char *step);

/* Prints "sbxrun-trace PROCESS STEP MICROSECONDS" lines on stderr. */
void trace_print(const struct trace *trace);
