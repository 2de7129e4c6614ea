/* A jail's output on its way to a terminal. The first byte says how it is cut into reads. */
#include "stdio/escapes.h"

#include "fuzz.h"

static struct bytes filter(struct pool *pool, struct bytes text, size_t step, bool is_8bit)
{
	struct escapes escapes = { .is_8bit = is_8bit };
	struct bytes out = { pool_alloc(pool, text.size + 1), 0 };
	for (size_t at = 0; at < text.size; at += step)
		out.size += escapes_filter(&escapes, text.data + at,
					   at + step < text.size ? step : text.size - at,
					   out.data + out.size);
	return out;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const banned[] = { "\033]52", "\033P", "\033_",    "\033[21t",
					      "\005",	 "\030",  "\xc2\x9b", "\xc2\x9d" };
	AUTO_POOL struct pool pool = { 0 };
	if (size < 2)
		return 0;
	const bool is_8bit = data[0] & 1;
	const struct bytes text = fuzz_bytes(&pool, data + 1, size - 1);
	const struct bytes whole = filter(&pool, text, text.size, is_8bit);
	require(strlen(whole.data) == whole.size);
	require(text_equal(filter(&pool, text, data[0] / 2U + 1, is_8bit).data, whole.data));
	for (size_t i = 0; i < ARRAY_SIZE(banned); i++)
		require(!strstr(whole.data, banned[i]));

	/* Text that follows is still text, and nothing more is left to filter. */
	const char *const longer = pool_printf(&pool, "%s.", whole.data);
	require(text_equal(filter(&pool, text_bytes(longer), size, is_8bit).data, longer));
	return 0;
}
