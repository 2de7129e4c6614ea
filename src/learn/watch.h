/* learn's part in the monitor. It sees only the jail, and changes the result of no call. */
#pragma once

#include "learn/notes.h"
#include "plan/plan.h"

struct watch {
	struct notes *notes;
	struct strings caches; /* well-known folders, whose many files count as one */
	const struct plan *plan;
	struct hooks inner; /* the plan's own */
	struct VECTOR(struct absent_call) absent;
};

struct absent_call {
	const char *name;
	int number;
};

/* Has the plan's monitor fill `watch->notes`. */
void watch_attach(struct pool *pool, struct watch *watch, struct plan *plan, bool has_no_shell);
