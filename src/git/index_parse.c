/* gitindex_parse(). The format is in gitformat-index(5). */
#include <stdint.h>
#include <string.h>

#include "base/cursor.h"
#include "git/index.h"

enum {
	MODE_OFFSET = 24,
	STAT_BYTES = 40,
	FLAG_EXTENDED = 0x4000,
	LONG_NAME = 0xfff,
	MODE_GITLINK = 0160000,
	MODE_SPARSE_DIR = 0040000,
};

static bool is_word(struct cursor bytes, const char *word)
{
	return bytes.size == 4 && memcmp(bytes.start, word, 4) == 0;
}

struct reader {
	struct cursor cursor;
	size_t hash_bytes;
	uint64_t version, count;
	/* The entry that was read last. Version 4 keeps the start of the name before it. */
	uint64_t mode;
	size_t length, kept;
	char name[GITINDEX_MAX_NAME];
};

static bool start_reading(struct reader *reader, struct bytes file, size_t hash_bytes)
{
	if (file.size < hash_bytes)
		return false;
	reader->cursor = (struct cursor){ .start = (const unsigned char *)file.data,
					  .size = file.size - hash_bytes };
	reader->hash_bytes = hash_bytes;
	reader->length = 0;
	const bool is_index = is_word(cursor_take(&reader->cursor, 4), "DIRC");
	reader->version = cursor_take_number(&reader->cursor, 4);
	reader->count = cursor_take_number(&reader->cursor, 4);
	return is_index && !reader->cursor.is_bad && reader->version >= 2 && reader->version <= 4;
}

static size_t take_varint(struct cursor *cursor)
{
	uint64_t byte = cursor_take_number(cursor, 1), value = byte & 127;
	while (byte & 128 && value < GITINDEX_MAX_NAME) {
		byte = cursor_take_number(cursor, 1);
		value = (value + 1) << 7 | (byte & 127);
	}
	return value;
}

static bool read_entry(struct reader *reader)
{
	struct cursor *const cursor = &reader->cursor;
	const size_t start = cursor->at;
	cursor_take(cursor, MODE_OFFSET);
	reader->mode = cursor_take_number(cursor, 4);
	cursor_take(cursor, STAT_BYTES - MODE_OFFSET - 4 + reader->hash_bytes);
	const uint64_t flags = cursor_take_number(cursor, 2);
	if (flags & FLAG_EXTENDED)
		cursor_take(cursor, 2);
	const size_t dropped = reader->version == 4 ? take_varint(cursor) : reader->length;
	if (cursor->is_bad || dropped > reader->length)
		return false;
	reader->kept = reader->length - dropped;

	const char *const rest = (const char *)cursor->start + cursor->at;
	const size_t added = strnlen(rest, cursor->size - cursor->at);
	cursor_take(cursor, added + 1);
	if (reader->version < 4)
		cursor_take(cursor, (start - cursor->at) % 8);
	reader->length = reader->kept + added;
	if (cursor->is_bad || reader->length >= sizeof(reader->name))
		return false;
	*(char *)mempcpy(reader->name + reader->kept, rest, added) = '\0';
	return (flags & LONG_NAME) == (reader->length < LONG_NAME ? reader->length : LONG_NAME) &&
	       reader->mode && reader->mode >> 16 == 0;
}

static bool stays_below(const char *path)
{
	for (size_t length; *path; path += length + (path[length] == '/')) {
		length = strcspn(path, "/");
		if (length <= 2 && strspn(path, ".") >= length)
			return false;
	}
	return true;
}

static bool note_entry(struct gitindex_answer *answer, const struct reader *reader, uint64_t mode)
{
	const uint64_t type = mode & 0170000;
	if ((type != MODE_GITLINK && type != MODE_SPARSE_DIR) || !reader->length)
		return true;
	if (reader->length >= sizeof(answer->paths) - answer->size || !stays_below(reader->name) ||
	    (type == MODE_SPARSE_DIR) != (reader->name[reader->length - 1] == '/'))
		return false;
	memcpy(answer->paths + answer->size, reader->name, reader->length + 1);
	answer->size += reader->length + 1;
	return true;
}

/* With threads, git finds the entries through this table, so it must lead to the same ones. */
static bool check_offsets(struct cursor table, struct bytes index, size_t hash_bytes)
{
	struct reader reader;
	if (!start_reading(&reader, index, hash_bytes) || cursor_take_number(&table, 4) != 1)
		return false;
	uint64_t left = reader.count;
	while (table.at < table.size) {
		const uint64_t offset = cursor_take_number(&table, 4),
			       count = cursor_take_number(&table, 4);
		if (table.is_bad || offset != reader.cursor.at || count > left)
			return false;
		left -= count;
		for (uint64_t i = 0; i < count; i++)
			if (!read_entry(&reader) || (i == 0 && reader.kept))
				return false;
	}
	return left == 0;
}

/* With threads, git also finds the extensions through a record at the end of the file. */
static bool check_end_record(const struct reader *reader)
{
	struct cursor end = reader->cursor;
	/* Git looks for it at the place that it has with SHA-1, or with the repository's hash. */
	const size_t hashes[] = { GITINDEX_SHA1_BYTES, reader->hash_bytes };
	for (size_t i = 0; i < 2; i++) {
		if (end.size < 12 + hashes[i])
			continue;
		end.at = end.size - 12 - hashes[i];
		if (is_word(cursor_take(&end, 4), "EOIE") &&
		    (uint32_t)cursor_take_number(&end, 8) != reader->cursor.at)
			return false;
	}
	return true;
}

/* Reads a whole file. `link` gets the extension that makes it a split index, if it has one. */
static bool read_file(struct bytes file, size_t hash_bytes, struct cursor *link,
		      struct gitindex_answer *answer)
{
	struct reader reader;
	if (!start_reading(&reader, file, hash_bytes))
		return false;
	for (uint64_t i = 0; i < reader.count; i++)
		if (!read_entry(&reader) || !note_entry(answer, &reader, reader.mode))
			return false;
	if (!check_end_record(&reader))
		return false;

	bool has_offsets = false;
	*link = (struct cursor){ 0 };
	while (reader.cursor.at < reader.cursor.size) {
		const struct cursor name = cursor_take(&reader.cursor, 4);
		const struct cursor body =
			cursor_take(&reader.cursor, cursor_take_number(&reader.cursor, 4));
		if (body.is_bad || !name.start[0] || (is_word(name, "link") && link->start) ||
		    (is_word(name, "IEOT") &&
		     (has_offsets || !check_offsets(body, file, hash_bytes))))
			return false;
		has_offsets |= is_word(name, "IEOT");
		if (is_word(name, "link"))
			*link = body;
	}
	return true;
}

/* An EWAH bitmap: each marker word gives a run of equal words, and a count of literal ones. */
struct bitmap {
	struct cursor words;
	uint64_t run, literals, filler, word;
};

static struct bitmap take_bitmap(struct cursor *cursor)
{
	cursor_take(cursor, 4);
	const struct bitmap bitmap = { .words = cursor_take(cursor,
							    8 * cursor_take_number(cursor, 4)) };
	cursor_take(cursor, 4);
	return bitmap;
}

/* Call it for each position in turn. */
static bool next_bit(struct bitmap *bitmap, uint64_t position)
{
	if (position % 64 == 0) {
		while (!bitmap->run && !bitmap->literals && bitmap->words.at < bitmap->words.size) {
			const uint64_t marker = cursor_take_number(&bitmap->words, 8);
			bitmap->filler = marker & 1 ? UINT64_MAX : 0;
			bitmap->run = marker >> 1 & UINT32_MAX;
			bitmap->literals = marker >> 33;
		}
		bitmap->word = bitmap->run ? bitmap->filler : 0;
		if (bitmap->run) {
			bitmap->run--;
		} else if (bitmap->literals) {
			bitmap->literals--;
			bitmap->word = cursor_take_number(&bitmap->words, 8);
		}
	}
	return bitmap->word >> position % 64 & 1;
}

/* A split index starts with nameless entries, which replace those that a bitmap marks. */
static bool read_replacements(struct bytes index, struct bytes shared, size_t hash_bytes,
			      struct cursor link, struct gitindex_answer *answer)
{
	struct reader names, modes;
	if (link.at == link.size)
		return true;
	take_bitmap(&link); /* The deleted entries; listing too many paths does no harm. */
	struct bitmap replaced = take_bitmap(&link);
	if (link.is_bad || !start_reading(&names, shared, hash_bytes) ||
	    !start_reading(&modes, index, hash_bytes))
		return false;
	for (uint64_t i = 0; i < names.count; i++)
		if (!read_entry(&names) ||
		    (next_bit(&replaced, i) &&
		     (!read_entry(&modes) || !note_entry(answer, &names, modes.mode))))
			return false;
	return !replaced.words.is_bad;
}

bool gitindex_parse(struct bytes index, struct bytes shared, size_t hash_bytes,
		    struct gitindex_answer *answer)
{
	struct cursor link, ignored;
	answer->size = 0;
	memset(answer->shared_name, 0, sizeof(answer->shared_name));
	if (!read_file(index, hash_bytes, &link, answer))
		return false;
	if (!link.start)
		return true;

	char name[sizeof(answer->shared_name)] = "";
	for (size_t i = 0; i < hash_bytes; i++) {
		const uint64_t byte = cursor_take_number(&link, 1);
		name[2 * i] = "0123456789abcdef"[byte >> 4];
		name[2 * i + 1] = "0123456789abcdef"[byte & 15];
	}
	if (link.is_bad || !name[strspn(name, "0")])
		return !link.is_bad;
	if (!shared.data) {
		memcpy(answer->shared_name, name, sizeof(name));
		return true;
	}
	return read_file(shared, hash_bytes, &ignored, answer) &&
	       read_replacements(index, shared, hash_bytes, link, answer);
}
