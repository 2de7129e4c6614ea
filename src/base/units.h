/* Sizes, times, counts and rates as people write them. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/pool.h"

/* "unlimited". Every other value is between 1 and INT64_MAX, so small sums cannot overflow. */
#define UNLIMITED UINT64_MAX

#define NANODOLLARS_PER_DOLLAR UINT64_C(1000000000)

enum unit {
	UNIT_BYTES,
	UNIT_MILLISECONDS,
	UNIT_COUNT,
	UNIT_MILLICPUS, /* thousandths of a core */
	UNIT_NANODOLLARS,
};

/* Zero, a negative and an overflow are errors. */
int units_parse(enum unit unit, const char *text, uint64_t *value, struct error *err);

/* The shortest exact spelling, which units_parse() reads back: "64M", "1500ms", "0.25". */
const char *units_format(struct pool *pool, enum unit unit, uint64_t value);

/* The same for a sentence, where a size needs a unit: "64M", "4 bytes". */
const char *units_describe(struct pool *pool, enum unit unit, uint64_t value);

/* A size for a table, such as "4.0K" or "170M". */
const char *units_round_size(struct pool *pool, uint64_t bytes);
