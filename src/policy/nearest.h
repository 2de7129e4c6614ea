/* Finds the known word that a mistyped one most likely meant. Pure. */
#pragma once

#include <stddef.h>

/* Start with only `word` set, then offer each candidate. */
struct nearest {
	const char *word;
	const char *best; /* the first of the nearest candidates; NULL before any */
	size_t distance;  /* edits from word to best; an abbreviation counts as one */
};

void nearest_offer(struct nearest *nearest, const char *candidate);
