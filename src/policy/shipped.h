/* The profiles that are compiled in. embed.sh makes the table from profiles/. */
#pragma once

#include <stddef.h>

struct shipped_profile {
	const char *name;
	const unsigned char *data; /* followed by a NUL that size does not count */
	size_t size;
};

/* Ends with a row whose name is NULL. */
extern const struct shipped_profile shipped_profiles[];
