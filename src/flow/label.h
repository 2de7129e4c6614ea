/* A label says whether a value has a trusted part, a tainted part or both. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
	LABEL_TRUSTED = 1,
	LABEL_TAINTED = 2,
	LABEL_MIXED = LABEL_TRUSTED | LABEL_TAINTED,
};

/* One step of a taint's way, shown as `prefix` and then `what`. Its source has no parent. */
struct origin {
	uint32_t at;
	const char *prefix, *what;
	const struct origin *parent;
};

struct label {
	unsigned bits;
	const struct origin *origin; /* set exactly if it is tainted */
};

#define LABEL_NONE ((struct label){ 0 })
#define LABEL_OF_LITERAL ((struct label){ .bits = LABEL_TRUSTED })

static inline bool label_is_tainted(struct label label)
{
	return label.bits & LABEL_TAINTED;
}

static inline struct label label_join(struct label a, struct label b)
{
	return (struct label){ a.bits | b.bits, a.origin ? a.origin : b.origin };
}

/* The label without its trusted part. A condition passes only this to what it guards. */
static inline struct label label_taint_of(struct label label)
{
	return (struct label){ label.bits & LABEL_TAINTED, label.origin };
}
