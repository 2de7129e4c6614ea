#include "review/patch_paths.h"

#include "base/text.h"

struct strings patch_paths_sort(struct pool *pool, const struct strings *paths)
{
	struct strings sorted = { 0 };
	VECTOR_EACH(path, paths)
		VECTOR_PUSH(pool, &sorted, *path);
	VECTOR_SORT(&sorted, text_compare);
	return sorted;
}

bool patch_paths_have(const struct strings *named, const char *path)
{
	return named->count &&
	       bsearch(&path, named->items, named->count, sizeof(path), text_compare);
}

bool patch_paths_cover(const struct strings *named, const char *path)
{
	AUTO_POOL struct pool pool = { 0 };
	for (; named->count && !patch_paths_have(named, path); path = path_parent(&pool, path))
		if (text_equal(path, "."))
			return false;
	return true;
}

struct changes patch_paths_choose(struct pool *pool, const struct strings *named,
				  const struct changes *changes)
{
	/* Backwards, since a folder comes before what is in it. */
	struct change *const end =
		(struct change *)pool_alloc(pool, (changes->count + 1) * sizeof(*end)) +
		changes->count;
	struct change *first = end;
	for (size_t i = changes->count; i-- > 0;) {
		const struct change *const change = &changes->items[i];
		const bool is_new_folder =
			S_ISDIR(change->new.st_mode) && !S_ISDIR(change->old.st_mode);
		if (patch_paths_cover(named, change->path) ||
		    (is_new_folder && first < end && trees_within(first->path, change->path)))
			*--first = *change;
	}
	return (struct changes){ first, (size_t)(end - first), (size_t)(end - first) };
}
