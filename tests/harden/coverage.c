/*
 * Linked into the programs of "make coverage". Every process maps the counters from a file, so that
 * they outlast _exit() and SIGKILL. This shows the folder of that file to sbxrun inside a jail.
 */
#include "plan/inside.h"

#ifndef COUNTERS
#define COUNTERS ""
#endif

/* NOLINTBEGIN(bugprone-reserved-identifier): the names are given. */
void __real_inside_add(struct view *view);
void __wrap_inside_add(struct view *view);

void __wrap_inside_add(struct view *view)
{
	struct entry entry = { .kind = ENTRY_HOST,
			       .rank = RANK_READ_GRANT,
			       .source = COUNTERS,
			       .target = COUNTERS,
			       .writable = true,
			       .is_own = true };
	if (stat(COUNTERS, &entry.info) == 0)
		view_add(view, entry);
	__real_inside_add(view);
}
/* NOLINTEND(bugprone-reserved-identifier) */
