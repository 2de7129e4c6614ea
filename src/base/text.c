#include "base/text.h"

#include <stdint.h>
#include <stdio.h>

bool text_ends(const char *text, const char *suffix)
{
	const size_t length = strlen(text), suffix_length = strlen(suffix);
	return length >= suffix_length && text_equal(text + length - suffix_length, suffix);
}

bool text_has_word(const char *list, const char *word)
{
	static const char space[] = " \t\n";
	for (list += strspn(list, space); *list; list += strspn(list, space)) {
		const size_t length = strcspn(list, space);
		if (length == strlen(word) && strncmp(list, word, length) == 0)
			return true;
		list += length;
	}
	return false;
}

size_t text_printable_length(const char *start)
{
	const unsigned char *const text = (const unsigned char *)start;
	static const uint32_t smallest[] = { [2] = 0xa0, [3] = 0x800, [4] = 0x10000 };
	if (text[0] < 0x80)
		return text[0] >= 0x20 && text[0] != 0x7f;
	if (text[0] < 0xc2 || text[0] > 0xf4)
		return 0;

	const size_t length = text[0] < 0xe0 ? 2 : text[0] < 0xf0 ? 3 : 4;
	uint32_t point = text[0] & (0x7fU >> length);
	for (size_t i = 1; i < length; i++) {
		if ((text[i] & 0xc0) != 0x80)
			return 0;
		point = point << 6 | (text[i] & 0x3fU);
	}
	const bool surrogate = point >= 0xd800 && point <= 0xdfff;
	/* These break the line or reorder what a reader sees. */
	const bool layout =
		(point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
	return point < smallest[length] || point > 0x10ffff || surrogate || layout ? 0 : length;
}

const char *text_escape(struct pool *pool, const char *text)
{
	char *const escaped = pool_alloc(pool, strlen(text) * 4 + 1);
	char *out = escaped;
	while (*text) {
		const size_t length = text_printable_length(text);
		if (length)
			out = mempcpy(out, text, length);
		else
			out += snprintf(out, sizeof("\\xNN"), "\\x%02x", (unsigned char)*text);
		text += length ? length : 1;
	}
	return escaped;
}

const char *text_shell_quote(struct pool *pool, const char *text)
{
	static const char plain[] =
		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,/:@%";
	if (*text && !text[strspn(text, plain)])
		return text;
	return pool_printf(pool, "'%s'", text_replace(pool, text, "'", "'\\''"));
}

const char *text_replace(struct pool *pool, const char *text, const char *from, const char *to)
{
	struct strings parts = { 0 };
	for (const char *found; (found = strstr(text, from)); text = found + strlen(from))
		VECTOR_PUSH(pool, &parts, pool_strndup(pool, text, (size_t)(found - text)));
	VECTOR_PUSH(pool, &parts, text);
	return text_list(pool, &parts, to);
}

struct bytes text_bytes(const char *text)
{
	return (struct bytes){ (char *)text, strlen(text) };
}

struct bytes text_join(struct pool *pool, const struct strings *list, const char *before,
		       char after)
{
	size_t size = 0;
	VECTOR_EACH(item, list)
		size += strlen(before) + strlen(*item) + 1;
	const struct bytes joined = { pool_alloc(pool, size + 1), size };
	char *out = joined.data;
	VECTOR_EACH(item, list) {
		out = stpcpy(stpcpy(out, before), *item);
		*out++ = after;
	}
	return joined;
}

const char *text_list(struct pool *pool, const struct strings *list, const char *separator)
{
	size_t size = 1;
	VECTOR_EACH(item, list)
		size += strlen(*item) + strlen(separator);
	char *const text = pool_alloc(pool, size);
	char *out = text;
	VECTOR_EACH(item, list)
		out = stpcpy(stpcpy(out, item == list->items ? "" : separator), *item);
	return text;
}

struct strings text_words(struct pool *pool, const char *text, const char *separators)
{
	struct strings words = { 0 };
	char *rest = pool_strdup(pool, text);
	for (const char *word; (word = strsep(&rest, separators));)
		if (word[0])
			VECTOR_PUSH(pool, &words, word);
	return words;
}

bool text_is_listed(const struct strings *list, const char *text)
{
	VECTOR_EACH(item, list)
		if (text_equal(*item, text))
			return true;
	return false;
}

bool text_is_in_sorted(const struct strings *list, const char *text)
{
	return list->count && bsearch(&text, list->items, list->count, sizeof(text), text_compare);
}

int text_compare(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

size_t text_harmless_length(const char *start)
{
	return *start == '\t' || *start == '\n' || (*start == '\r' && start[1] == '\n')
		       ? 1
		       : text_printable_length(start);
}

struct strings text_split(struct pool *pool, struct bytes text)
{
	struct strings list = { 0 };
	for (size_t at = 0; at < text.size; at += strlen(text.data + at) + 1)
		VECTOR_PUSH(pool, &list, text.data + at);
	return list;
}
