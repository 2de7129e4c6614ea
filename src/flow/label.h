/* Labels: whether a value has a trusted part, a tainted part or both, and where the taint came
 * from. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
	LABEL_TRUSTED = 1,
	LABEL_TAINTED = 2,
	LABEL_MIXED = LABEL_TRUSTED | LABEL_TAINTED,
};

/* A source, or with a parent one step on the way from it. It reads `prefix`, then `what`. */
struct origin {
	uint32_t at;
	const char *prefix, *what;
	const struct origin *parent;
};

struct label {
	unsigned bits;
	const struct origin *origin; /* set exactly if it is tainted */
};

#define LABEL_OF_LITERAL ((struct label){ .bits = LABEL_TRUSTED })

static inline bool label_is_tainted(struct label label)
{
	return label.bits & LABEL_TAINTED;
}

static inline struct label label_join(struct label a, struct label b)
{
	return (struct label){ a.bits | b.bits, a.origin ? a.origin : b.origin };
}

/* Only the taint of a guard passes to what it guards. */
static inline struct label label_taint_of(struct label label)
{
	return (struct label){ label.bits & LABEL_TAINTED, label.origin };
}
