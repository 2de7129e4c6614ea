/* One listing of a small folder, in place of many look-ups for names that are mostly missing. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum {
	GLANCE_BYTES = 8192
};

struct glance {
	size_t size; /* 0 if the folder is large, or was not listed */
	_Alignas(8) char records[GLANCE_BYTES];
};

void glance_take(struct glance *glance, int dir_fd, const char *folder);

/* Whether the first part of the relative `path` was certainly missing. */
bool glance_lacks(const struct glance *glance, const char *path);
