#include "git/facts.h"

#include <fcntl.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "git/cache.h"
#include "git/read.h"
#include "git/walk.h"

#define MARKS_FILE "own-repositories"

enum {
	MAX_MARKS_BYTES = 1 << 30
};

static size_t longest_holder(const struct strings *dirs, const char *path)
{
	size_t longest = 0;
	VECTOR_EACH(dir, dirs)
		if (path_within(path, *dir) && strlen(*dir) > longest)
			longest = strlen(*dir);
	return longest;
}

bool gitfacts_is_writable(const struct git_facts *facts, const char *path)
{
	const size_t writable = longest_holder(&facts->writable, path);
	return writable && writable >= longest_holder(&facts->read_only, path);
}

static const char *stamp_of(struct pool *pool, const char *dir, const char *name)
{
	struct stat info;
	return lstat(path_join(pool, dir, name), &info) < 0 ? "-" : gitcache_stamp(pool, &info);
}

const char *gitfacts_mark(struct pool *pool, const char *folder)
{
	const char *const found = gitread_git_dir(pool, folder);
	const char *const git_dir = found ? found : folder;
	return pool_printf(pool, "%s %s %s", stamp_of(pool, git_dir, "config"),
			   stamp_of(pool, git_dir, "hooks"), folder);
}

bool gitfacts_is_marked(struct pool *pool, const struct strings *marks, const char *folder)
{
	const char *const mark = marks->count ? gitfacts_mark(pool, folder) : "";
	VECTOR_EACH(known, marks)
		if (text_equal(*known, mark))
			return true;
	return false;
}

int gitfacts_load_marks(struct pool *pool, const char *box_dir, struct strings *marks,
			struct error *err)
{
	struct bytes text;
	*marks = (struct strings){ 0 };
	if (file_read_regular(pool, AT_FDCWD, path_join(pool, box_dir, MARKS_FILE), MAX_MARKS_BYTES,
			      &text, err) < 0)
		return err->code == ENOENT ? 0 : -1;
	*marks = text_split(pool, text);
	return 0;
}

int gitfacts_store_marks(struct pool *pool, const char *box_dir, const struct strings *marks,
			 struct error *err)
{
	struct strings stored;
	if (gitfacts_load_marks(pool, box_dir, &stored, err) < 0)
		return -1;
	const struct bytes old = text_join(pool, &stored, "", '\0');
	const struct bytes new = text_join(pool, marks, "", '\0');
	if (old.size == new.size && memcmp(old.data, new.data, new.size) == 0)
		return 0;
	/* A box that was removed meanwhile needs none. */
	return file_replace(pool, AT_FDCWD, path_join(pool, box_dir, MARKS_FILE), new, err) == 0 ||
			       err->code == ENOENT
		       ? 0
		       : -1;
}

bool gitfacts_are_stale(struct pool *pool, const struct git_facts *facts)
{
	AUTO_WALK struct git_walk walk = { .pool = pool,
					   .top = facts->task_dir,
					   .enclosing = facts->enclosing };
	struct strings marks;
	struct error unknown;
	if (!facts->task_dir || !facts->box_dir || gitwalk_start(&walk, &unknown) < 0)
		return false;
	for (size_t i = 0; i < walk.folders.count; i++) {
		const char *const folder = walk.folders.items[i];
		const bool is_open = gitfacts_is_writable(facts, path_join(pool, folder, ".git"));
		if (!is_open)
			gitwalk_enter(&walk, folder, &unknown);
		/* The box has its own watch on the ".git" of the top. */
		if (is_open && !text_equal(folder, walk.top) &&
		    (gitread_git_dir(pool, folder) || gitread_is_git_dir(pool, folder)) &&
		    gitfacts_load_marks(pool, facts->box_dir, &marks, &unknown) == 0 &&
		    !gitfacts_is_marked(pool, &marks, folder))
			return true;
	}
	return false;
}
