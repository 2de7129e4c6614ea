#include "git/marks.h"

#include <errno.h>
#include <fcntl.h>

#include "base/text.h"
#include "git/cache.h"
#include "git/files.h"

#define MARKS_FILE "own-repositories"

enum {
	MAX_MARKS_BYTES = 1 << 30
};

static const char *stamp_of(struct pool *pool, const char *dir, const char *name)
{
	struct stat info;
	return lstat(path_join(pool, dir, name), &info) < 0 ? "-" : gitcache_stamp(pool, &info);
}

static const char *mark_of(struct pool *pool, const char *folder)
{
	const char *const found = gitfile_git_dir(pool, folder);
	const char *const git_dir = found ? found : folder;
	return pool_printf(pool, "%s %s %s", stamp_of(pool, git_dir, "config"),
			   stamp_of(pool, git_dir, "hooks"), folder);
}

int gitmarks_load(struct pool *pool, const char *box_dir, struct strings *marks, struct error *err)
{
	struct bytes text;
	*marks = (struct strings){ 0 };
	if (file_read_regular(pool, AT_FDCWD, path_join(pool, box_dir, MARKS_FILE), MAX_MARKS_BYTES,
			      &text, err) < 0)
		return err->code == ENOENT ? 0 : -1;
	*marks = text_split(pool, text);
	return 0;
}

bool gitmarks_cover(struct pool *pool, const struct strings *marks, const char *folder)
{
	const char *const mark = marks->count ? mark_of(pool, folder) : "";
	VECTOR_EACH(known, marks)
		if (text_equal(*known, mark))
			return true;
	return false;
}

int gitmarks_store(struct pool *pool, const char *box_dir, const struct strings *folders,
		   struct error *err)
{
	struct strings stored, marks = { 0 };
	if (gitmarks_load(pool, box_dir, &stored, err) < 0)
		return -1;
	VECTOR_EACH(folder, folders)
		VECTOR_PUSH(pool, &marks, mark_of(pool, *folder));
	const struct bytes old = text_join(pool, &stored, "", '\0');
	const struct bytes new = text_join(pool, &marks, "", '\0');
	if (old.size == new.size && memcmp(old.data, new.data, new.size) == 0)
		return 0;
	if (file_replace(pool, AT_FDCWD, path_join(pool, box_dir, MARKS_FILE), new, err) == 0)
		return 0;
	/* A box that was removed meanwhile needs no marks. */
	return err->code == ENOENT ? 0 : -1;
}
