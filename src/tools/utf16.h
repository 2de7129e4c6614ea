/* UTF-16 text with a byte order mark. iconv() cannot load its modules in a static program. */
#pragma once

#include <stdbool.h>

#include "base/pool.h"

enum utf16_order {
	UTF16_NONE,
	UTF16_LITTLE,
	UTF16_BIG,
};

/* By the mark at the start of a file, of which `head` is an even part or the whole. */
enum utf16_order utf16_detect(struct bytes head);

/* As UTF-8, without the mark. Half a surrogate pair is kept, so that encoding restores it. */
struct bytes utf16_decode(struct pool *pool, struct bytes file, enum utf16_order order);

/* The reverse, in place of `text`. Returns false if that is not UTF-8. */
bool utf16_encode(struct pool *pool, struct bytes *text, enum utf16_order order);
