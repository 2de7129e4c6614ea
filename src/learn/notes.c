#include "learn/notes.h"

#include <errno.h>
#include <limits.h>
#include <stdint.h>
#include <sys/mman.h>

#include "base/text.h"

enum {
	PAGE_BYTES = 1 << 20,
	PAGE_NOTES = 1 << 14,
	PAGE_SLOTS = 2 * PAGE_NOTES
};

struct notes {
	struct page {
		uint32_t count, size;
		bool is_full;
		uint32_t slots[PAGE_SLOTS]; /* a hash table of places in `texts`, each plus one */
		char texts[PAGE_BYTES];
	} pages[NOTE_KINDS];
};

struct notes *notes_create(struct error *err)
{
	struct notes *const notes = mmap(NULL, sizeof(*notes), PROT_READ | PROT_WRITE,
					 MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (notes != MAP_FAILED)
		return notes;
	error_format(err, errno, "cannot make room for learn's notes");
	return NULL;
}

void notes_add(struct notes *notes, enum note_kind kind, const char *text)
{
	struct page *const page = &notes->pages[kind];
	const size_t size = strlen(text) + 1;
	uint64_t slot = 0;
	for (const char *byte = text; *byte; byte++)
		slot = (slot * 131 + (unsigned char)*byte) % INT32_MAX;
	for (slot = slot * 40503 % PAGE_SLOTS; page->slots[slot]; slot = (slot + 1) % PAGE_SLOTS)
		if (text_equal(page->texts + page->slots[slot] - 1, text))
			return;
	if (page->count == PAGE_NOTES || size > PAGE_BYTES - page->size) {
		page->is_full = true;
		return;
	}
	memcpy(page->texts + page->size, text, size);
	page->slots[slot] = page->size + 1;
	page->size += (uint32_t)size;
	page->count++;
}

static int compare_notes(const void *left, const void *right)
{
	const struct note *const a = left, *const b = right;
	return a->kind != b->kind ? (int)a->kind - (int)b->kind : strcmp(a->text, b->text);
}

/* The writer is inside the jail, so no size is taken from it. */
struct note_list notes_read(struct pool *pool, const struct notes *notes)
{
	struct note_list list = { 0 };
	for (enum note_kind kind = 0; kind < NOTE_KINDS; kind++) {
		const char *const texts = notes->pages[kind].texts;
		for (size_t at = 0, n = 0; n < PAGE_NOTES && at < PAGE_BYTES && texts[at]; n++) {
			const size_t length = strnlen(texts + at, PAGE_BYTES - at);
			if (length < PATH_MAX)
				VECTOR_PUSH(pool, &list,
					    (struct note){
						    kind, pool_strndup(pool, texts + at, length) });
			at += length + 1;
		}
	}
	VECTOR_SORT(&list, compare_notes);
	return list;
}

bool notes_are_cut(const struct notes *notes)
{
	bool is_cut = false;
	for (enum note_kind kind = 0; kind <= NOTE_WRITE; kind++)
		is_cut |= notes->pages[kind].is_full;
	return is_cut;
}
