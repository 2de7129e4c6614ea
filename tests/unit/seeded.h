/* Repeatable randomness for property tests. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Marsaglia's xorshift. The state must not be 0. */
static inline uint64_t seeded_next(uint64_t *state)
{
	*state ^= *state << 13;
	*state ^= *state >> 7;
	*state ^= *state << 17;
	return *state;
}

#define SEEDED_PICK(state, array) (array)[seeded_next(state) % (sizeof(array) / sizeof((array)[0]))]
