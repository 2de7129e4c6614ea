#include "policy/nearest.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

enum {
	COMPARED_MAX = 48,
	ABBREVIATION_MIN = 4
};

static bool same_letter(char a, char b)
{
	return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Counts insertions, deletions, replacements and swaps of neighbours. */
static size_t edit_distance(const char *a, const char *b)
{
	const size_t a_length = strnlen(a, COMPARED_MAX), b_length = strnlen(b, COMPARED_MAX);
	size_t cost[COMPARED_MAX + 1][COMPARED_MAX + 1] = { 0 };
	for (size_t i = 0; i <= COMPARED_MAX; i++)
		cost[i][0] = cost[0][i] = i;
	for (size_t i = 1; i <= a_length; i++) {
		for (size_t j = 1; j <= b_length; j++) {
			size_t best = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
			best = MIN(best, cost[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]));
			if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
			    same_letter(a[i - 2], b[j - 1]))
				best = MIN(best, cost[i - 2][j - 2] + 1);
			cost[i][j] = best;
		}
	}
	return cost[a_length][b_length];
}

void nearest_offer(struct nearest *nearest, const char *candidate)
{
	const size_t length = strlen(nearest->word);
	size_t distance = edit_distance(nearest->word, candidate);
	if (length >= ABBREVIATION_MIN && strncasecmp(nearest->word, candidate, length) == 0)
		distance = MIN(distance, 1);
	if (!nearest->best || distance < nearest->distance) {
		nearest->best = candidate;
		nearest->distance = distance;
	}
}
