/*
 * A caller's connection to the warden, which lasts for one call. The caller asks and is admitted,
 * with the channel to the call's monitor. When the call is over it says so and gets a verdict. A
 * verdict that comes unasked ends the call. When the caller hangs up, the box gets ready for the
 * next.
 */
#pragma once

#include "record/result.h"

#include <limits.h>

#define TICKET_SOCKET "socket"

/* A warden hangs up on any other version, and is then restarted. */
enum {
	TICKET_VERSION = 2
};

enum ticket_kind {
	TICKET_ASK = 1,
	TICKET_ASK_UNCOUNTED, /* for sbxrun's own work */
	TICKET_ADMITTED,
	TICKET_DONE,
	TICKET_VERDICT,
	TICKET_DONE_TIDY, /* the call has left no process, and its peak of memory is not wanted */
};

enum ticket_verdict {
	VERDICT_FINE,
	VERDICT_LIMIT,
	VERDICT_STOPPED,
	VERDICT_FAILED,
	VERDICT_REFUSED,
};

struct ticket_denial {
	char kind[8], what[320], hint[512];
	uint64_t count;
};

/* What the gate denied while a call ran. Kinds that do not fit are counted as "other". */
struct ticket_denials {
	struct ticket_denial items[8];
	size_t count;
};

struct ticket_message {
	uint32_t version, kind;
	struct enforcement enforcement;
	uint64_t time_left_ms;
	enum ticket_verdict verdict;
	enum limit_kind limit;
	uint64_t memory_peak_bytes, ai_spend;
	union {
		struct ticket_denials denials;
		char search_path[sizeof(struct ticket_denials)]; /* on admission: the box's PATH */
	};
	/* The reports to guard, each with a NUL; a line for each weaker protection; or the verdict.
	 */
	char text[2 * PATH_MAX + 1];
	char thrashing[256]; /* as in struct result, or empty */
};
