#include "review/shown.h"

#include <fcntl.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "layers/held.h"
#include "layers/layer.h"

/* A NUL follows it, so it is never the start of a patch. */
#define FORMAT "seen 2"

enum {
	FILE_BYTES_MAX = 1 << 30,
	DIGEST_AT = 2,
	PATH_AT = DIGEST_AT + SHA256_DIGEST_STRING_LENGTH,
};

bool shown_is_too_large(const struct change *change)
{
	const off_t most = (off_t)SHOWN_FILE_MIB_MAX << 20;
	return (trees_has_content(&change->old) && change->old.st_size > most) ||
	       (trees_has_content(&change->new) && change->new.st_size > most);
}

struct shown_change shown_make(const struct trees *trees, const struct change *change,
			       bool is_in_patch, const struct bytes *sides)
{
	struct shown_change record = { .path = change->path, .is_in_patch = is_in_patch };
	const struct stat *const new = &change->new;
	/* A symlink can hold no stamp through a merge, and is quickly read. */
	AUTO_POOL struct pool pool = { 0 };
	struct bytes target = text_bytes("");
	const bool is_by_target = !sides && S_ISLNK(new->st_mode) &&
				  trees_read(&pool, held_layer(trees, change->path), change->path,
					     new, &target, ERROR_IGNORED) == 0;
	const bool is_by_time = !sides && !is_by_target && trees_has_content(new);
	const struct held_stamp stamp =
		is_by_time ? held_read_stamp(trees, change->path, new) : (struct held_stamp){ 0 };
	const uint64_t facts[] = {
		change->old.st_mode,
		new->st_mode,
		change->is_conflict,
		sides ? sides[0].size : UINT64_MAX,
		is_by_time ? (uint64_t) new->st_size : 0,
		stamp.inode,
		(uint64_t)stamp.ctime_ns,
	};
	SHA2_CTX hash;
	SHA256Init(&hash);
	SHA256Update(&hash, (const uint8_t *)facts, sizeof(facts));
	SHA256Update(&hash, (const uint8_t *)target.data, target.size);
	for (size_t i = 0; sides && i < 2; i++)
		SHA256Update(&hash, (const uint8_t *)sides[i].data, sides[i].size);
	SHA256End(&hash, record.digest);
	return record;
}

static int compare_paths(const void *a, const void *b)
{
	return strcmp(((const struct shown_change *)a)->path,
		      ((const struct shown_change *)b)->path);
}

static struct shown_change *find(const struct shown *shown, const char *path)
{
	return VECTOR_FIND(shown, &(struct shown_change){ .path = path }, compare_paths);
}

bool shown_is_old_format(int dir_fd, const char *path)
{
	char start[sizeof(FORMAT)];
	AUTO_CLOSE int fd = path_open_exact(dir_fd, path, O_RDONLY | O_NONBLOCK);
	const ssize_t size = fd < 0 ? -1 : read(fd, start, sizeof(start));
	return size >= 0 && (size != sizeof(start) || memcmp(start, FORMAT, sizeof(start)) != 0);
}

/* Returns 1, or 0 if no diff has been shown. A file of the old format has no records. */
static int load(const struct trees *trees, struct shown *shown, struct error *err)
{
	struct bytes text;
	*shown = (struct shown){ 0 };
	if (shown_is_old_format(trees->layer_fd, LAYER_SHOWN))
		return 1;
	if (file_read_regular(trees->pool, trees->layer_fd, LAYER_SHOWN, FILE_BYTES_MAX, &text,
			      err) < 0)
		return err->code == ENOENT ? 0 : error_prefix(err, "the record of the last diff");
	const struct strings lines = text_split(trees->pool, text);
	VECTOR_EACH(line, &lines) {
		/* This skips FORMAT. A change whose record is damaged counts as not shown. */
		if (strlen(*line) <= PATH_AT || (*line)[PATH_AT] == '/')
			continue;
		struct shown_change record = { .path = *line + PATH_AT,
					       .is_in_patch = **line == 'p' };
		memcpy(record.digest, *line + DIGEST_AT, sizeof(record.digest) - 1);
		VECTOR_PUSH(trees->pool, shown, record);
	}
	VECTOR_SORT(shown, compare_paths);
	return 1;
}

static int save(const struct trees *trees, const struct shown *shown, struct error *err)
{
	struct pool *const pool = trees->pool;
	struct strings records = { 0 };
	VECTOR_PUSH(pool, &records, FORMAT);
	VECTOR_EACH(record, shown)
		VECTOR_PUSH(pool, &records,
			    pool_printf(pool, "%c %s %s", record->is_in_patch ? 'p' : 's',
					record->digest, record->path));
	return file_replace(pool, trees->layer_fd, LAYER_SHOWN, text_join(pool, &records, "", '\0'),
			    err);
}

int shown_update(const struct trees *trees, const struct strings *named, struct shown *fresh,
		 struct error *err)
{
	struct shown old;
	if (load(trees, &old, err) < 0)
		return -1;
	VECTOR_EACH(record, fresh) {
		struct shown_change *const earlier = find(&old, record->path);
		if (earlier && earlier->is_in_patch && !record->is_in_patch)
			*record = *earlier;
		if (earlier)
			earlier->is_met = true;
	}
	VECTOR_KEEP(record, &old, !record->is_met && !trees_is_selected(named, record->path));
	VECTOR_APPEND(trees->pool, fresh, &old);
	return save(trees, fresh, err);
}

int shown_forget(const struct apply *apply, struct error *err)
{
	struct shown shown;
	if (load(apply->trees, &shown, err) < 0)
		return -1;
	if (!shown.count)
		return 0;
	VECTOR_EACH(step, &apply->steps) {
		struct shown_change *const record = find(&shown, step->change.path);
		if (record)
			record->is_met = step->is_done;
	}
	VECTOR_KEEP(record, &shown, !record->is_met);
	return save(apply->trees, &shown, err);
}

int shown_check_named(const struct trees *trees, const struct strings *named, struct error *err)
{
	struct shown shown;
	if (named->count && load(trees, &shown, err) < 0)
		return -1;
	VECTOR_EACH(path, named) {
		struct stat old, new;
		if (trees_examine(trees->host_fd, *path, &old, err) < 0 ||
		    trees_examine(held_layer(trees, *path), *path, &new, err) < 0)
			return -1;
		if (!old.st_mode && !new.st_mode && !find(&shown, *path))
			return error_set(err, 0,
					 "neither the task dir nor the box has %s; sbxrun box diff "
					 "--stat lists the changes",
					 *path);
	}
	return 0;
}

/* Returns 1 if the change is still the one that was shown. */
static int matches(const struct trees *trees, const struct change *change,
		   const struct shown_change *record, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	struct bytes sides[2];
	const bool was_read = record->is_in_patch && !shown_is_too_large(change);
	if (was_read && change_read_sides(&pool, trees, change, sides, err) < 0)
		return -1;
	const struct shown_change now = shown_make(trees, change, true, was_read ? sides : NULL);
	return text_equal(now.digest, record->digest);
}

int shown_check(const struct apply *apply, struct error *err)
{
	const struct trees *const trees = apply->trees;
	const bool is_resumed = apply->journal.is_confirmed;
	struct shown shown;
	struct strings unshown = { 0 };
	/* The apply that was cut off has compared its changes with that whole patch. */
	if (is_resumed && shown_is_old_format(trees->layer_fd, LAYER_SHOWN))
		return 0;
	const int was_shown = load(trees, &shown, err);
	if (was_shown <= 0)
		return was_shown;

	VECTOR_EACH(step, &apply->steps) {
		if (step->is_touch)
			continue;
		struct shown_change *const record = find(&shown, step->change.path);
		const int is_same = record ? matches(trees, &step->change, record, err) : 0;
		if (is_same < 0)
			return -1;
		if (record)
			record->is_met = true;
		if (!is_same)
			VECTOR_PUSH(trees->pool, &unshown, step->change.path);
	}
	/* A change that the box took back counts too: the others may be unsafe without it. */
	VECTOR_EACH(record, &shown)
		if (!is_resumed && !record->is_met &&
		    trees_is_selected(&apply->paths, record->path))
			VECTOR_PUSH(trees->pool, &unshown, record->path);
	if (!unshown.count)
		return 0;
	return error_set(
		err, 0,
		"the changes are no longer those that box diff last showed, or it left them "
		"out, at %s; look at them again (an ignored path must be named), or name the "
		"paths to apply",
		trees_name_some(trees->pool, &unshown));
}
