/*
 * The checker's variables. Every change goes on a trail, so a branch costs what it assigns and not
 * what the program has.
 */
#pragma once

#include "base/pool.h"
#include "flow/label.h"

struct variable {
	struct label label;
	bool is_exported; /* by the program, on some path */
	const char
		*constant; /* its value if that is known, for the paths that the checker follows */
};

struct change {
	uint32_t index;
	struct variable value;
	bool is_whole_branch;
};

/* What the paths to a merge have assigned. */
struct outcomes VECTOR(struct change);

struct state {
	struct pool *pool;
	struct slot {
		struct variable now, merged;
		size_t stamp, branches;
	} * slots;
	size_t count, stamp;
	size_t tainted_exports;
	size_t steps; /* all of the checker's work so far */
	struct VECTOR(struct change) trail;
};

struct state state_make(struct pool *pool, size_t count);

static inline const struct variable *state_get(const struct state *state, uint32_t index)
{
	return &state->slots[index].now;
}

void state_set(struct state *state, uint32_t index, struct variable value);

static inline size_t state_mark(const struct state *state)
{
	return state->trail.count;
}

void state_undo(struct state *state, size_t mark);

/* Adds what has changed since the mark, with the taint of the guard that it ran under. */
void state_note(struct state *state, size_t mark, struct label guard, bool is_whole_branch,
		struct outcomes *outcomes);

/*
 * Joins the outcomes into the state. A variable keeps its old value as one more, unless `branches`
 * whole branches have assigned it. Returns whether any variable has changed.
 */
bool state_merge(struct state *state, const struct outcomes *outcomes, size_t branches);
