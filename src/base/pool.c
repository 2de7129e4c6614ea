#include "base/pool.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"

struct pool_block {
	struct pool_block *next;
	alignas(max_align_t) char data[];
};

static _Noreturn void out_of_memory(void)
{
	fputs("sbxrun: out of memory\n", stderr);
	_exit(EXIT_REFUSED);
}

void *pool_alloc(struct pool *pool, size_t size)
{
	struct pool_block *block;
	if (__builtin_add_overflow(size, sizeof(*block), &size) || !(block = calloc(1, size)))
		out_of_memory();
	block->next = pool->blocks;
	pool->blocks = block;
	return block->data;
}

char *pool_strndup(struct pool *pool, const char *text, size_t length)
{
	length = strnlen(text, length);
	return memcpy(pool_alloc(pool, length + 1), text, length);
}

char *pool_strdup(struct pool *pool, const char *text)
{
	return pool_strndup(pool, text, strlen(text));
}

char *pool_printf(struct pool *pool, const char *format, ...)
{
	char *text;
	va_list args;
	va_start(args, format);
	const int length = vasprintf(&text, format, args);
	va_end(args);
	if (length < 0)
		out_of_memory();
	char *const copy = memcpy(pool_alloc(pool, (size_t)length + 1), text, (size_t)length);
	free(text);
	return copy;
}

void *pool_grow(struct pool *pool, void *items, size_t count, size_t *capacity, size_t item_size)
{
	if (count < *capacity)
		return items;
	size_t size;
	*capacity = count ? count * 2 : 8;
	if (__builtin_mul_overflow(*capacity, item_size, &size))
		out_of_memory();
	void *const larger = pool_alloc(pool, size);
	return count ? memcpy(larger, items, count * item_size) : larger;
}

void pool_free(struct pool *pool)
{
	while (pool->blocks) {
		struct pool_block *const next = pool->blocks->next;
		free(pool->blocks);
		pool->blocks = next;
	}
}
