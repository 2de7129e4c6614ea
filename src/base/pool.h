/*
 * Memory that is freed all at once, and growable arrays in it.
 *
 * Allocation does not fail: without memory the process ends with status 125, which takes any jail
 * with it. So no caller has a half-built policy or plan to get wrong.
 */
#pragma once

#include <stddef.h>
#include <stdlib.h>
#include <string.h>

/* Zero-initialised is empty. */
struct pool {
	struct pool_block *blocks;
};

#define AUTO_POOL __attribute__((cleanup(pool_free)))

/* Zeroed, and aligned for any type. */
__attribute__((returns_nonnull)) void *pool_alloc(struct pool *pool, size_t size);
/* For a large buffer. It is not zeroed, so the pages that are never used cost nothing. */
__attribute__((returns_nonnull)) void *pool_alloc_buffer(struct pool *pool, size_t size);
__attribute__((returns_nonnull)) char *pool_strdup(struct pool *pool, const char *text);
__attribute__((returns_nonnull)) char *pool_strndup(struct pool *pool, const char *text,
						    size_t length);
__attribute__((returns_nonnull, format(printf, 2, 3))) char *pool_printf(struct pool *pool,
									 const char *format, ...);
void pool_free(struct pool *pool);

/* Returns items, or a larger copy of it, with room for one more. */
__attribute__((returns_nonnull)) void *pool_grow(struct pool *pool, void *items, size_t count,
						 size_t *capacity, size_t item_size);

/* Zero-initialised is empty. */
#define VECTOR(type)             \
	{                        \
		type *items;     \
		size_t count;    \
		size_t capacity; \
	}

/* Appends a value. Pointers to earlier items go stale. */
#define VECTOR_PUSH(pool, vector, ...)                                                         \
	do {                                                                                   \
		const __typeof__(*(vector)->items) pushed_ = (__VA_ARGS__);                    \
		(vector)->items = pool_grow((pool), (vector)->items, (vector)->count,          \
					    &(vector)->capacity, sizeof(__typeof__(pushed_))); \
		(vector)->items[(vector)->count++] = pushed_;                                  \
	} while (0)

/* Declares `item` as a pointer to each element in turn. */
#define VECTOR_EACH(item, vector)                \
	for (__auto_type item = (vector)->items; \
	     (item) && (item) < (vector)->items + (vector)->count; (item)++)

/* Appends each element of another vector. */
#define VECTOR_APPEND(pool, vector, other) \
	VECTOR_EACH(appended_, other)      \
	VECTOR_PUSH(pool, vector, *appended_)

/* Puts the elements of another vector, which has some, in front. */
#define VECTOR_PREPEND(pool, vector, other)                                                 \
	do {                                                                                \
		const size_t size_ = sizeof(*(vector)->items), count_ = (vector)->count;    \
		VECTOR_APPEND(pool, vector, other);                                         \
		memmove((vector)->items + (other)->count, (vector)->items, count_ * size_); \
		memcpy((vector)->items, (other)->items, (other)->count *size_);             \
	} while (0)

/* Removes the elements for which `condition`, an expression about the pointer `item`, is false. */
#define VECTOR_KEEP(item, vector, condition)                        \
	do {                                                        \
		size_t kept_ = 0;                                   \
		VECTOR_EACH(item, vector)                           \
			if (condition)                              \
				(vector)->items[kept_++] = *(item); \
		(vector)->count = kept_;                            \
	} while (0)

#define VECTOR_SORT(vector, compare)                                                      \
	do {                                                                              \
		if ((vector)->count)                                                      \
			qsort((vector)->items, (vector)->count, sizeof(*(vector)->items), \
			      compare);                                                   \
	} while (0)

/* Searches a vector that is sorted by `compare`. Gives a pointer to a match for `*key`, or NULL. */
#define VECTOR_FIND(vector, key, compare)                                 \
	((vector)->count ? bsearch(key, (vector)->items, (vector)->count, \
				   sizeof(*(vector)->items), compare)     \
			 : NULL)

struct strings VECTOR(const char *);

struct bytes {
	char *data; /* followed by a NUL that size does not count */
	size_t size;
};
