#include "tools/utf16.h"

#include <stdint.h>

enum {
	MARK = 0xfeff,
	HIGH_SURROGATE = 0xd800,
	LOW_SURROGATE = 0xdc00,
	SURROGATE_BITS = 0x3ff,
	FIRST_PAIRED = 0x10000,
	LAST_POINT = 0x10ffff,
};

static uint32_t unit_at(struct bytes file, size_t at, enum utf16_order order)
{
	const unsigned char *const unit = (const unsigned char *)file.data + at;
	return (uint32_t)unit[order == UTF16_LITTLE] << 8 | unit[order == UTF16_BIG];
}

static char *put_unit(char *out, uint32_t unit, enum utf16_order order)
{
	out[order == UTF16_LITTLE] = (char)(unit >> 8);
	out[order == UTF16_BIG] = (char)unit;
	return out + 2;
}

/* How many bytes follow the first in UTF-8. */
static unsigned count_trailing(uint32_t point)
{
	return point < 0x80 ? 0 : point < 0x800 ? 1 : point < FIRST_PAIRED ? 2 : 3;
}

enum utf16_order utf16_detect(struct bytes head)
{
	/* The mark of UTF-32 starts alike. */
	if (head.size < 2 || head.size % 2 || (head.size > 2 && !unit_at(head, 2, UTF16_BIG)))
		return UTF16_NONE;
	return unit_at(head, 0, UTF16_LITTLE) == MARK ? UTF16_LITTLE
	       : unit_at(head, 0, UTF16_BIG) == MARK  ? UTF16_BIG
						      : UTF16_NONE;
}

struct bytes utf16_decode(struct pool *pool, struct bytes file, enum utf16_order order)
{
	static const unsigned char leads[] = { 0, 0xc0, 0xe0, 0xf0 };
	struct bytes text = { pool_alloc(pool, file.size / 2 * 3 + 1), 0 };
	for (size_t at = 2; at + 2 <= file.size; at += 2) {
		uint32_t point = unit_at(file, at, order);
		const uint32_t next = at + 4 <= file.size ? unit_at(file, at + 2, order) : 0;
		if (point >> 10 == HIGH_SURROGATE >> 10 && next >> 10 == LOW_SURROGATE >> 10) {
			point = FIRST_PAIRED + ((point & SURROGATE_BITS) << 10) +
				(next & SURROGATE_BITS);
			at += 2;
		}
		unsigned left = count_trailing(point);
		text.data[text.size++] = (char)(leads[left] | point >> 6 * left);
		for (; left; left--)
			text.data[text.size++] = (char)(0x80 | (point >> 6 * (left - 1) & 0x3f));
	}
	return text;
}

bool utf16_encode(struct pool *pool, struct bytes *text, enum utf16_order order)
{
	const unsigned char *in = (const unsigned char *)text->data, *const end = in + text->size;
	char *const file = pool_alloc(pool, text->size * 2 + 2);
	char *out = put_unit(file, MARK, order);
	while (in < end) {
		const unsigned lead = *in++;
		const unsigned trailing = lead < 0xc0 ? 0 : lead < 0xe0 ? 1 : lead < 0xf0 ? 2 : 3;
		uint32_t point = trailing ? lead & 0x7fU >> trailing : lead;
		for (unsigned i = 0; i < trailing; i++) {
			if (in == end || (*in & 0xc0) != 0x80)
				return false;
			point = point << 6 | (*in++ & 0x3fU);
		}
		if (count_trailing(point) != trailing || point > LAST_POINT)
			return false;
		if (point >= FIRST_PAIRED) {
			out = put_unit(out, HIGH_SURROGATE | (point - FIRST_PAIRED) >> 10, order);
			point = LOW_SURROGATE | (point & SURROGATE_BITS);
		}
		out = put_unit(out, point, order);
	}
	*text = (struct bytes){ file, (size_t)(out - file) };
	return true;
}
