/* Reads fields from bytes that anyone may have written. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* After a read past the end, `is_bad` stays set, every part is empty and every number is 0. */
struct cursor {
	const unsigned char *start;
	size_t at, size;
	bool is_bad;
};

static inline size_t cursor_left(const struct cursor *cursor)
{
	return cursor->size - cursor->at;
}

static inline struct cursor cursor_take(struct cursor *cursor, uint64_t size)
{
	cursor->is_bad |= size > cursor_left(cursor);
	if (cursor->is_bad)
		return (struct cursor){ .start = cursor->start, .is_bad = true };
	cursor->at += size;
	return (struct cursor){ .start = cursor->start + cursor->at - size, .size = size };
}

/* The highest byte comes first. */
static inline uint64_t cursor_take_number(struct cursor *cursor, size_t size)
{
	const struct cursor bytes = cursor_take(cursor, size);
	uint64_t number = 0;
	for (size_t i = 0; i < bytes.size; i++)
		number = number << 8 | bytes.start[i];
	return number;
}
