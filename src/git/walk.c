#include "git/walk.h"

#include <fcntl.h>
#include <limits.h>
#include <search.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "git/files.h"
#include "git/index.h"
#include "git/subfolders.h"

static int compare_texts(const void *a, const void *b)
{
	return strcmp(a, b);
}

bool gitwalk_is_new(struct git_walk *walk, const char *text)
{
	if (tfind(text, &walk->seen, compare_texts))
		return false;
	/* Without memory it is not noted, and at worst is looked at again. */
	tsearch(text, &walk->seen, compare_texts);
	return true;
}

static void keep_text(void *text)
{
	(void)text;
}

void gitwalk_free(struct git_walk *walk)
{
	tdestroy(walk->seen, keep_text);
	walk->seen = NULL;
}

bool gitwalk_is_too_deep(const char *path)
{
	return strlen(path) > PATH_MAX - 2 * NAME_MAX;
}

/* After a look-up has failed with `code`: whether it is worth a second try. */
static bool unlock(struct git_walk *walk, int code, const char *path)
{
	if (code != EACCES || !walk->aside)
		return false;
	aside_unlock(walk->aside, path);
	return true;
}

/* Adds a resolved folder, if it is within the top and may hold a repository. */
static int add_folder(struct git_walk *walk, const char *folder, struct error *err)
{
	if (!path_within(folder, walk->top))
		return 0;
	int code = subfolders_look_into(AT_FDCWD, folder);
	if (unlock(walk, code, folder))
		code = subfolders_look_into(AT_FDCWD, folder);
	if (!code && gitwalk_is_new(walk, folder))
		VECTOR_PUSH(walk->pool, &walk->folders, folder);
	/* A file system whose server has gone is closed to git and to the jail as well. */
	return !code || path_is_unusable(code) || code == ENOTCONN || code == ESTALE
		       ? 0
		       : error_set(err, code, "cannot look for a repository in %s", folder);
}

static int push_subfolders(struct git_walk *walk, const char *dir, struct strings *stack,
			   struct error *err)
{
	AUTO_POOL struct pool listing = { 0 };
	struct git_names all;
	int result = gitfile_list(&listing, dir, &all, err);
	if (result < 0 && unlock(walk, err->code, dir))
		result = gitfile_list(&listing, dir, &all, err);
	VECTOR_EACH(item, &all)
		if (item->type == S_IFDIR && !text_equal(item->name, ".git"))
			VECTOR_PUSH(walk->pool, stack, path_join(walk->pool, dir, item->name));
	return result < 0 && !path_is_unusable(err->code) ? -1 : 0;
}

/* Adds a folder and every folder below it. Returns 1, or 0 if they lead too deep. */
static int add_tree(struct git_walk *walk, const char *top, struct error *err)
{
	struct strings stack = { 0 };
	VECTOR_PUSH(walk->pool, &stack, top);
	while (stack.count) {
		const char *const dir = stack.items[--stack.count];
		if (gitwalk_is_too_deep(dir))
			return 0;
		if (!gitwalk_is_new(walk, pool_printf(walk->pool, "tree %s", dir)))
			continue;
		if (add_folder(walk, dir, err) < 0 || push_subfolders(walk, dir, &stack, err) < 0)
			return -1;
	}
	return 1;
}

static int add_gitlink(struct git_walk *walk, const char *work_tree, const char *path,
		       struct error *err)
{
	const struct resolved base = { .path = work_tree };
	const char *const spelled = path_join(walk->pool, work_tree, path);
	struct resolved found;
	if (gitwalk_is_too_deep(spelled))
		return 0;
	int result = path_resolve_below(walk->pool, &base, path, &found, err);
	if (result < 0 && unlock(walk, err->code, spelled))
		result = path_resolve_below(walk->pool, &base, path, &found, err);
	if (result < 0)
		return path_is_unusable(err->code) ? 1 : -1;
	/* Git expands a sparse folder that is on the disk, and any path in it may be a gitlink. */
	if (text_ends(path, "/") && path_within(walk->top, found.path))
		return add_tree(walk, walk->top, err);
	if (text_ends(path, "/") && path_within(found.path, walk->top))
		return add_tree(walk, found.path, err);
	return add_folder(walk, found.path, err) < 0 ? -1 : 1;
}

int gitwalk_add_gitlinks(struct git_walk *walk, const char *git_dir, const char *work_tree,
			 size_t hash_bytes, struct error *err)
{
	struct strings paths;
	int result = gitindex_read(walk->pool, git_dir, hash_bytes, &paths, err);
	VECTOR_EACH(path, &paths) {
		const int added = add_gitlink(walk, work_tree, *path, err);
		if (added < 0)
			return -1;
		result &= added;
	}
	return result;
}

int gitwalk_enter(struct git_walk *walk, const char *work_tree, struct error *err)
{
	const char *git_dir;
	if (gitfile_find_git_dir(walk->pool, work_tree, &git_dir, err) < 0)
		return -1;
	const int result = git_dir ? gitwalk_add_gitlinks(walk, git_dir, work_tree, 0, err) : 1;
	if (result == 0)
		VECTOR_PUSH(walk->pool, &walk->unread, git_dir);
	return result < 0 ? -1 : 0;
}

int gitwalk_start(struct git_walk *walk, struct error *err)
{
	struct strings names;
	if (add_folder(walk, walk->top, err) < 0)
		return -1;
	int result = subfolders_find(walk->pool, walk->top, &names, err);
	if (result < 0 && unlock(walk, err->code, walk->top))
		result = subfolders_find(walk->pool, walk->top, &names, err);
	if (result < 0 && !path_is_unusable(err->code))
		return -1;
	VECTOR_EACH(name, &names)
		if (!text_equal(*name, ".git") &&
		    add_folder(walk, path_join(walk->pool, walk->top, *name), err) < 0)
			return -1;

	VECTOR_EACH(dir, &walk->enclosing)
		if (gitwalk_enter(walk, *dir, err) < 0)
			return -1;
	return 0;
}
