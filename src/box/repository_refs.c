#include "box/repository_refs.h"

#include <fcntl.h>

#include "base/cleanup.h"
#include "base/text.h"

#define SYMBOLIC "ref: "

enum {
	MAX_SYMBOLIC_DEPTH = 5 /* git's own */
};

struct reading {
	struct pool *pool;
	int dir_fd;
	const char *dir;
	struct refs *refs;
};

bool refs_is_id(const char *text)
{
	const size_t length = strspn(text, "0123456789abcdef");
	return (length == 40 || length == 64) && !text[length];
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(((const struct ref *)a)->name, ((const struct ref *)b)->name);
}

const struct ref *refs_find(const struct refs *refs, const char *name)
{
	const struct ref key = { .name = name };
	return refs->count ? bsearch(&key, refs->items, refs->count, sizeof(key), compare_names)
			   : NULL;
}

static int add_file(const struct reading *reading, const char *path, struct error *err)
{
	const char *value;
	const int found = gitdir_read_line(reading->pool, reading->dir_fd, path, &value, err);
	if (found > 0)
		VECTOR_PUSH(reading->pool, reading->refs,
			    (struct ref){ path + strlen(reading->dir), value });
	return found < 0 ? -1 : 0;
}

static int visit_loose(void *context, const struct gitdir_item *item, struct error *err)
{
	if (S_ISDIR(item->info.st_mode))
		return 1;
	return text_ends(item->name, ".lock") ? 0 : add_file(context, item->path, err);
}

static int visit_worktree(void *context, const struct gitdir_item *item, struct error *err)
{
	const struct reading *const reading = context;
	if (S_ISREG(item->info.st_mode))
		return 0;
	if (S_ISDIR(item->info.st_mode) &&
	    text_equal(item->path + strlen(reading->dir), "worktrees"))
		return 1;
	return add_file(reading, path_join(reading->pool, item->path, "HEAD"), err);
}

static int add_packed(const struct reading *reading, struct error *err)
{
	struct pool *const pool = reading->pool;
	struct bytes text;
	if (gitdir_read(pool, reading->dir_fd, pool_printf(pool, "%spacked-refs", reading->dir),
			&text, err) < 0)
		return -1;
	VECTOR_SORT(reading->refs, compare_names);
	const struct refs loose = *reading->refs;
	for (char *line; (line = strsep(&text.data, "\n"));) {
		const char *const id = strsep(&line, " ");
		if (line && refs_is_id(id) && !refs_find(&loose, line))
			VECTOR_PUSH(pool, reading->refs, (struct ref){ line, id });
	}
	VECTOR_SORT(reading->refs, compare_names);
	return 0;
}

int refs_read(struct pool *pool, int dir_fd, const char *dir, struct refs *refs, struct error *err)
{
	struct reading reading = { pool, dir_fd, dir, refs };
	*refs = (struct refs){ 0 };
	AUTO_CLOSE int table_fd =
		path_open_exact(dir_fd, pool_printf(pool, "%sreftable", dir), O_PATH);
	if (table_fd >= 0)
		return error_set(err, ENOTSUP, "the refs are in the reftable format");

	/* Loose refs first: git packs a ref before it removes its file. */
	if (add_file(&reading, pool_printf(pool, "%sHEAD", dir), err) < 0 ||
	    gitdir_walk(&(struct gitdir_walk){ pool, visit_worktree, &reading }, dir_fd,
			pool_printf(pool, "%sworktrees", dir), err) < 0 ||
	    gitdir_walk(&(struct gitdir_walk){ pool, visit_loose, &reading }, dir_fd,
			pool_printf(pool, "%srefs", dir), err) < 0)
		return -1;
	return add_packed(&reading, err);
}

const char *refs_follow(const struct refs *refs, const char *name)
{
	for (int depth = 0; depth < MAX_SYMBOLIC_DEPTH; depth++) {
		const struct ref *const ref = refs_find(refs, name);
		if (!ref || !text_starts(ref->value, SYMBOLIC))
			break;
		name = ref->value + strlen(SYMBOLIC);
	}
	return name;
}

const char *refs_resolve(const struct refs *refs, const char *name)
{
	const struct ref *const ref = refs_find(refs, refs_follow(refs, name));
	return ref && refs_is_id(ref->value) ? ref->value : "";
}

struct strings refs_ids(struct pool *pool, const struct refs *refs)
{
	struct strings ids = { 0 };
	VECTOR_EACH(ref, refs)
		if (refs_is_id(ref->value))
			VECTOR_PUSH(pool, &ids, ref->value);
	return ids;
}

static int add_tips(const struct reading *all, const char *dir, struct error *err)
{
	struct pool *const pool = all->pool;
	struct refs refs;
	struct bytes log;
	if (refs_read(pool, all->dir_fd, dir, &refs, err) < 0 ||
	    gitdir_read(pool, all->dir_fd, pool_printf(pool, "%slogs/refs/stash", dir), &log, err) <
		    0)
		return -1;

	/* Each line of the log is "OLD NEW ...", and only the log holds the older stashes. */
	const char *const stash = pool_printf(pool, "%srefs/stash", dir);
	const char *newest = "";
	for (char *line; (line = strsep(&log.data, "\n"));) {
		strsep(&line, " ");
		const char *const id = strsep(&line, " ");
		if (id && refs_is_id(id)) {
			VECTOR_PUSH(pool, all->refs, (struct ref){ stash, id });
			newest = id;
		}
	}
	VECTOR_EACH(ref, &refs)
		if (refs_is_id(ref->value) &&
		    !(text_equal(ref->name, "refs/stash") && text_equal(ref->value, newest)))
			VECTOR_PUSH(pool, all->refs,
				    (struct ref){ pool_printf(pool, "%s%s", dir, ref->name),
						  ref->value });
	return 0;
}

/* A submodule's name may have slashes, so any folder with a HEAD is a git dir. */
static int visit_module(void *context, const struct gitdir_item *item, struct error *err)
{
	const struct reading *const all = context;
	struct pool *const pool = all->pool;
	struct stat info;
	if (!S_ISDIR(item->info.st_mode))
		return 0;
	if (fstatat(item->dir_fd, "HEAD", &info, AT_SYMLINK_NOFOLLOW) == 0 &&
	    !S_ISDIR(info.st_mode))
		return text_has_word("modules worktrees", item->name);
	if (fstatat(item->dir_fd, path_join(pool, item->name, "objects"), &info, 0) == 0 &&
	    add_tips(all, pool_printf(pool, "%s/", item->path), err) < 0)
		return -1;
	return 1;
}

int refs_read_tips(struct pool *pool, int dir_fd, struct refs *tips, struct error *err)
{
	struct reading all = { pool, dir_fd, "", tips };
	const struct gitdir_walk walk = { pool, visit_module, &all };
	*tips = (struct refs){ 0 };
	if (add_tips(&all, "", err) < 0 || gitdir_walk(&walk, dir_fd, "modules", err) < 0)
		return -1;
	return gitdir_walk(&walk, dir_fd, "worktrees", err);
}
