#include "review/patch_seen.h"

#include "base/cleanup.h"
#include "base/text.h"
#include "review/patch.h"
#include "review/patch_paths.h"

/* No patch has a NUL, which follows this. */
#define FORMAT "seen 2"

enum {
	FILE_BYTES_MAX = 1 << 30,
	DIGEST_AT = 2,
	PATH_AT = DIGEST_AT + SHA256_DIGEST_STRING_LENGTH,
	NAMES_SHOWN = 6,
};

static bool has_content(const struct stat *info)
{
	return S_ISREG(info->st_mode) || S_ISLNK(info->st_mode);
}

bool seen_is_too_large(const struct change *change)
{
	const off_t most = (off_t)SEEN_FILE_MIB_MAX << 20;
	return (has_content(&change->old) && change->old.st_size > most) ||
	       (has_content(&change->new) && change->new.st_size > most);
}

int seen_read_sides(struct pool *pool, const struct trees *trees, const struct change *change,
		    struct bytes sides[2], struct error *err)
{
	sides[0] = sides[1] = text_bytes("");
	if (has_content(&change->old) &&
	    trees_read(pool, trees->host_fd, change->path, &change->old, &sides[0], err) < 0)
		return -1;
	return has_content(&change->new) ? trees_read(pool, trees->upper_fd, change->path,
						      &change->new, &sides[1], err)
					 : 0;
}

struct sighting seen_make(const struct change *change, bool is_in_patch, const struct bytes *sides)
{
	struct sighting sighting = { .path = change->path, .is_in_patch = is_in_patch };
	const struct stat *const new = &change->new;
	const bool is_by_time = !sides && has_content(new);
	const uint64_t facts[] = {
		change->old.st_mode,
		new->st_mode,
		change->is_conflict,
		sides ? sides[0].size : UINT64_MAX,
		is_by_time ? (uint64_t) new->st_size : 0,
		is_by_time ? new->st_ino : 0,
		is_by_time ? (uint64_t)trees_ns(new->st_ctim) : 0,
	};
	SHA2_CTX hash;
	SHA256Init(&hash);
	SHA256Update(&hash, (const uint8_t *)facts, sizeof(facts));
	for (size_t i = 0; sides && i < 2; i++)
		SHA256Update(&hash, (const uint8_t *)sides[i].data, sides[i].size);
	SHA256End(&hash, sighting.digest);
	return sighting;
}

static int compare_sightings(const void *a, const void *b)
{
	return strcmp(((const struct sighting *)a)->path, ((const struct sighting *)b)->path);
}

const struct sighting *seen_find(const struct sightings *seen, const char *path)
{
	return seen->count ? bsearch(&(struct sighting){ .path = path }, seen->items, seen->count,
				     sizeof(*seen->items), compare_sightings)
			   : NULL;
}

int seen_load(const struct trees *trees, struct sightings *seen, struct error *err)
{
	char start[sizeof(FORMAT)] = "";
	struct bytes text;
	*seen = (struct sightings){ 0 };
	AUTO_CLOSE int fd = trees_open_file(trees->layer_fd, PATCH_SHOWN, err);
	if (fd < 0)
		return err->code == ENOENT ? SEEN_NOTHING : -1;
	if (read(fd, start, sizeof(start)) != sizeof(start) ||
	    memcmp(start, FORMAT, sizeof(start)) != 0)
		return SEEN_WHOLE_PATCH;
	if (file_read_fd(trees->pool, fd, "the record of the last diff", FILE_BYTES_MAX, &text,
			 err) < 0)
		return -1;
	/* A change whose record is damaged counts as not seen. */
	for (size_t at = 0; at < text.size; at += strlen(text.data + at) + 1) {
		const char *const record = text.data + at;
		if (strlen(record) <= PATH_AT || record[PATH_AT] == '/')
			continue;
		struct sighting sighting = { .path = record + PATH_AT,
					     .is_in_patch = *record == 'p' };
		memcpy(sighting.digest, record + DIGEST_AT, sizeof(sighting.digest) - 1);
		VECTOR_PUSH(trees->pool, seen, sighting);
	}
	VECTOR_SORT(seen, compare_sightings);
	return SEEN_RECORDS;
}

static int save(const struct trees *trees, const struct sightings *seen, struct error *err)
{
	struct pool *const pool = trees->pool;
	struct strings records = { 0 };
	VECTOR_PUSH(pool, &records, FORMAT);
	VECTOR_EACH(sighting, seen)
		VECTOR_PUSH(pool, &records,
			    pool_printf(pool, "%c %s %s", sighting->is_in_patch ? 'p' : 's',
					sighting->digest, sighting->path));
	return file_replace(pool, trees->layer_fd, PATCH_SHOWN, text_join(pool, &records, "", '\0'),
			    err);
}

int seen_update(const struct trees *trees, const struct strings *named,
		const struct sightings *fresh, struct error *err)
{
	struct sightings old, all = { 0 };
	if (seen_load(trees, &old, err) < 0)
		return -1;
	bool *const is_met = pool_alloc(trees->pool, old.count + 1);
	VECTOR_EACH(sighting, fresh) {
		const struct sighting *const earlier = seen_find(&old, sighting->path);
		if (earlier)
			is_met[earlier - old.items] = true;
		VECTOR_PUSH(trees->pool, &all,
			    earlier && earlier->is_in_patch && !sighting->is_in_patch ? *earlier
										      : *sighting);
	}
	for (size_t i = 0; i < old.count; i++)
		if (!is_met[i] && !patch_paths_cover(named, old.items[i].path))
			VECTOR_PUSH(trees->pool, &all, old.items[i]);
	return save(trees, &all, err);
}

int patch_forget(const struct trees *trees, const struct strings *applied, struct error *err)
{
	const struct strings sorted = patch_paths_sort(trees->pool, applied);
	struct sightings old, rest = { 0 };
	const int state = seen_load(trees, &old, err);
	if (state != SEEN_RECORDS)
		return state < 0 ? -1 : 0;
	VECTOR_EACH(sighting, &old)
		if (!patch_paths_have(&sorted, sighting->path))
			VECTOR_PUSH(trees->pool, &rest, *sighting);
	return save(trees, &rest, err);
}

/* Returns 1 if the change is still the one that was seen. */
static int matches(const struct trees *trees, const struct change *change,
		   const struct sighting *sighting, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	struct bytes sides[2];
	const bool was_read = sighting->is_in_patch && !seen_is_too_large(change);
	if (was_read && seen_read_sides(&pool, trees, change, sides, err) < 0)
		return -1;
	const struct sighting now = seen_make(change, true, was_read ? sides : NULL);
	return text_equal(now.digest, sighting->digest);
}

static int refuse(struct pool *pool, const struct strings *paths, struct error *err)
{
	struct strings names = { 0 };
	for (size_t i = 0; i < paths->count && i < NAMES_SHOWN; i++)
		VECTOR_PUSH(pool, &names, pool_printf(pool, "%.100s", paths->items[i]));
	return error_set(
		err, 0,
		"nothing was applied: the changes are no longer those that box diff last "
		"showed, or it left them out, at %s%s; look at them again (an ignored path "
		"must be named), or name the paths to apply",
		text_list(pool, &names, ", "),
		paths->count > names.count
			? pool_printf(pool, " and %zu more", paths->count - names.count)
			: "");
}

int seen_check(const struct trees *trees, const struct sightings *seen, const struct strings *named,
	       const struct changes *chosen, struct error *err)
{
	struct strings unseen = { 0 };
	bool *const is_met = pool_alloc(trees->pool, seen->count + 1);
	VECTOR_EACH(change, chosen) {
		/* Git data is never applied. */
		if (change->is_git)
			continue;
		const struct sighting *const sighting = seen_find(seen, change->path);
		const int is_same = sighting ? matches(trees, change, sighting, err) : 0;
		if (is_same < 0)
			return -1;
		if (sighting)
			is_met[sighting - seen->items] = true;
		if (!is_same)
			VECTOR_PUSH(trees->pool, &unseen, change->path);
	}
	/* Taking a change back alters what the others mean. */
	for (size_t i = 0; named && i < seen->count; i++)
		if (!is_met[i] && patch_paths_cover(named, seen->items[i].path))
			VECTOR_PUSH(trees->pool, &unseen, seen->items[i].path);
	return unseen.count ? refuse(trees->pool, &unseen, err) : 0;
}
