#include "git/disarm.h"

#include <fcntl.h>
#include <limits.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "git/aside.h"
#include "git/config.h"
#include "git/read.h"
#include "git/walk.h"
#include "policy/autorun.h"

#define RUNS_IT "git on the host would run it"
#define FOLLOWS_IT "git on the host would follow it to a place that is not its own"

enum {
	MAX_STEPS_BYTES = 16 << 20
};

static struct git_names list(struct disarming *work, const char *dir)
{
	struct git_names names = { 0 };
	struct error err;
	aside_unlock(work, dir);
	if (gitread_folder(work->pool, dir, &names, &err) < 0)
		aside_note_failure(work, &err);
	return names;
}

static bool is_new(struct git_walk *walk, const char *job, const char *dir)
{
	return gitwalk_is_new(walk, pool_printf(walk->pool, "%s %s", job, dir));
}

/* A later jail gets the file read-only, but could still write it under its other name. */
static bool disarm_hard_link(struct disarming *work, const char *path)
{
	struct stat info;
	return lstat(path, &info) == 0 && S_ISREG(info.st_mode) && info.st_nlink > 1 &&
	       aside_move(work, path, ASIDE_HARD_LINK);
}

/* No hook has a dot in its name, so git's samples and what is already set aside stay. */
static void disarm_hooks(struct disarming *work, const char *dir)
{
	const struct git_names names = list(work, dir);
	VECTOR_EACH(item, &names)
		if (!strchr(item->name, '.') && item->type != S_IFDIR)
			aside_move(work, path_join(work->pool, dir, item->name), RUNS_IT);
}

/* An old way to name a remote, with one file for each. */
static void disarm_remote_files(struct disarming *work, const char *dir)
{
	const struct git_names names = list(work, dir);
	VECTOR_EACH(item, &names)
		if (!strstr(item->name, AUTORUN_ASIDE))
			aside_move(work, path_join(work->pool, dir, item->name), FOLLOWS_IT);
}

static bool has_command(const char *name, char *text)
{
	for (char *line; (line = strsep(&text, "\n"));) {
		line += strspn(line, " \t\r");
		/* A merge strategy is a program, which a slash makes one of the work tree. */
		if (!text_equal(name, "git-rebase-todo")
			    ? strchr(line, '/') != NULL
			    : line[0] == 'x' || text_starts(line, "exec"))
			return true;
	}
	return false;
}

/* What "git rebase --continue" and "git cherry-pick --continue" would go on with. */
static void disarm_steps(struct disarming *work, const char *git_dir)
{
	static const char *const names[] = { "rebase-merge/git-rebase-todo",
					     "rebase-merge/strategy", "sequencer/opts" };
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		struct resolved file;
		struct bytes text;
		struct error err;
		if (aside_resolve(work, path_join(work->pool, git_dir, names[i]), &file, &err) ==
			    0 &&
		    !disarm_hard_link(work, file.path) &&
		    (gitread_file(work->pool, &file, MAX_STEPS_BYTES, &text, &err) < 0 ||
		     strlen(text.data) != text.size || has_command(path_name(names[i]), text.data)))
			aside_move(work, file.path, "git on the host would run a command in it");
	}
}

/* Returns the size of the repository's object names. */
static size_t disarm_files(struct disarming *work, const struct config_place *place)
{
	disarm_hooks(work, path_join(work->pool, place->git_dir, "hooks"));
	disarm_steps(work, place->git_dir);
	disarm_remote_files(work, path_join(work->pool, place->git_dir, "remotes"));
	disarm_remote_files(work, path_join(work->pool, place->git_dir, "branches"));
	aside_settings(work, place, "config.worktree");
	return aside_settings(work, place, "config");
}

/*
 * Git reads its settings and hooks through symlinks, writes its logs through them, and waits at a
 * pipe. Adds the git dirs of submodules and linked worktrees to `inner`.
 */
static void disarm_links(struct disarming *work, struct git_walk *walk, const char *git_dir,
			 struct strings *inner)
{
	struct strings stack = { 0 };
	VECTOR_PUSH(work->pool, &stack, git_dir);
	while (stack.count) {
		const char *const dir = stack.items[--stack.count];
		if (!is_new(walk, "links", dir))
			continue;
		const struct git_names names = list(work, dir);
		if (dir != git_dir && gitread_is_git_dir(work->pool, dir))
			VECTOR_PUSH(work->pool, inner, dir);
		VECTOR_EACH(item, &names) {
			const char *const path = path_join(work->pool, dir, item->name);
			if (item->type == S_IFREG || item->type == S_IFSOCK ||
			    (dir == git_dir && item->type == S_IFDIR &&
			     text_equal(item->name, "objects")) ||
			    !gitfacts_is_writable(work->facts, path))
				continue;
			if (item->type == S_IFDIR && !gitwalk_is_too_deep(path))
				VECTOR_PUSH(work->pool, &stack, path);
			else if (!strstr(item->name, AUTORUN_ASIDE))
				aside_move(work, path,
					   item->type == S_IFLNK ? FOLLOWS_IT
					   : item->type == S_IFDIR
						   ? "it is too deep to check"
						   : "git on the host would hang at it");
		}
	}
}

/* The git dir whose settings and hooks count for this one: itself, or one that the jail made. */
static const char *find_common_dir(struct disarming *work, const char *git_dir)
{
	const char *const file = path_join(work->pool, git_dir, "commondir");
	const char *named;
	struct resolved common;
	struct error err;
	if ((aside_resolve(work, file, &common, &err) < 0 && err.code == ENOENT) ||
	    disarm_hard_link(work, file))
		return git_dir;
	if (gitread_pointer(work->pool, file, "", &named, &err) == 0 && named &&
	    aside_resolve(work, named, &common, &err) == 0 && !gitwalk_is_too_deep(common.path) &&
	    gitfacts_is_writable(work->facts, common.path) &&
	    gitread_is_git_dir(work->pool, common.path))
		return common.path;
	aside_move(work, file, FOLLOWS_IT);
	return git_dir;
}

/* Disarms what a git dir holds and leads to, each once, but not its own settings. */
static void disarm_inside(struct disarming *work, struct git_walk *walk, const char *git_dir)
{
	struct strings dirs = { 0 };
	VECTOR_PUSH(work->pool, &dirs, git_dir);
	for (size_t i = 0; i < dirs.count; i++) {
		const char *const dir = dirs.items[i];
		if (!is_new(walk, "inside", dir))
			continue;
		disarm_links(work, walk, dir, &dirs);
		const char *const common = find_common_dir(work, dir);
		VECTOR_PUSH(work->pool, &dirs, common);
		if (i > 0)
			disarm_files(work, &(struct config_place){ dir, NULL, true });
	}
}

/* A folder of hooks, a script or an include that the host's settings name. */
static void disarm_program(struct disarming *work, const char *path)
{
	struct resolved found;
	struct error err;
	const int result = aside_resolve(work, path, &found, &err);
	if (result < 0)
		VECTOR_EACH(link, &found.links)
			if (aside_move(work, link->path, RUNS_IT))
				return;
	if (result == 0 && !S_ISDIR(found.info.st_mode))
		aside_move(work, found.path, RUNS_IT);
	else if (result == 0 && gitfacts_is_writable(work->facts, found.path))
		disarm_hooks(work, found.path);
}

/* `work_tree` is NULL if git takes the folder itself for a bare repository. */
static void disarm_git_dir(struct disarming *work, struct git_walk *walk, const char *git_dir,
			   const char *work_tree)
{
	struct pool *const pool = work->pool;
	struct error err;
	disarm_inside(work, walk, git_dir);
	size_t hash_bytes = disarm_files(work, &(struct config_place){ git_dir, work_tree, false });
	VECTOR_EACH(name, &work->facts->programs)
		if (**name != '/')
			disarm_program(work,
				       path_join(pool, work_tree ? work_tree : git_dir, *name));
	if (!work_tree)
		return;
	const char *const common = find_common_dir(work, git_dir);
	if (!text_equal(common, git_dir))
		hash_bytes = aside_settings(work, &(struct config_place){ common, NULL, true },
					    "config");

	const char *const index = path_join(pool, git_dir, "index");
	aside_unlock(work, index);
	disarm_hard_link(work, index);
	const int result = gitwalk_add_gitlinks(walk, git_dir, work_tree, hash_bytes, &err);
	if (result <= 0)
		aside_move(
			work, index,
			"the repositories that it names cannot be checked (\"git reset\" makes a "
			"new index)");
}

/* Whether the host's own "git worktree add" or "git submodule add" has written this ".git". */
static bool points_back(struct pool *pool, const char *git_dir, const char *work_tree)
{
	const char *named;
	struct git_settings settings = { 0 };
	struct resolved file;
	struct bytes text;
	struct error err;
	if (gitread_pointer(pool, path_join(pool, git_dir, "gitdir"), "", &named, &err) == 0 &&
	    named)
		return text_equal(path_normalize(pool, named), path_join(pool, work_tree, ".git"));
	if (path_resolve(pool, path_join(pool, git_dir, "config"), &file, &err) < 0 ||
	    gitread_file(pool, &file, GITCONFIG_MAX_BYTES, &text, &err) < 0 ||
	    gitconfig_parse(pool, text, &settings, &err) < 0)
		return false;
	named = gitconfig_get(&settings, "core", NULL, "worktree");
	return named &&
	       text_equal(path_normalize(pool, path_join(pool, git_dir, named)), work_tree);
}

static void enter_protected(struct disarming *work, struct git_walk *walk, const char *work_tree)
{
	struct error err;
	if (gitwalk_enter(walk, work_tree, &err) < 0)
		aside_note_failure(work, &err);
}

/* Returns false if the ".git" of `work_tree`, which leads to `named`, must not stay. */
static bool follow(struct disarming *work, struct git_walk *walk, const char *work_tree,
		   const char *named)
{
	struct resolved target;
	struct error err;
	/* In a box, a new worktree's git dir is in the box's own, and so missing on the host. */
	if (aside_resolve(work, named, &target, &err) < 0)
		return err.code == ENOENT && !gitfacts_is_writable(work->facts, target.path);
	if (gitwalk_is_too_deep(target.path) || !gitread_is_git_dir(work->pool, target.path))
		return false;
	if (gitfacts_is_writable(work->facts, target.path)) {
		disarm_git_dir(work, walk, target.path, work_tree);
		return true;
	}
	/* Another repository's settings would name hooks in this work tree. */
	if (!points_back(work->pool, target.path, work_tree))
		return false;
	enter_protected(work, walk, work_tree);
	return true;
}

/* Returns whether the folder has a ".git" that the jail could write. */
static bool disarm_dot_git(struct disarming *work, struct git_walk *walk, const char *folder)
{
	const char *const dot_git = path_join(work->pool, folder, ".git"), *named = NULL;
	char link[PATH_MAX] = "";
	struct stat info;
	struct error err;
	if (!gitfacts_is_writable(work->facts, dot_git)) {
		enter_protected(work, walk, folder);
		return false;
	}
	if (lstat(dot_git, &info) < 0)
		return false;
	if (S_ISDIR(info.st_mode)) {
		disarm_git_dir(work, walk, dot_git, folder);
		return true;
	}
	aside_unlock(work, dot_git);
	if (readlink(dot_git, link, sizeof(link) - 1) > 0)
		named = path_join(work->pool, folder, pool_strdup(work->pool, link));
	else if (S_ISREG(info.st_mode) &&
		 gitread_pointer(work->pool, dot_git, "gitdir: ", &named, &err) == 0 && !named)
		return false; /* Git enters nothing by it. Caches have an empty one to stop git. */
	if (disarm_hard_link(work, dot_git))
		return false;
	if (named && follow(work, walk, folder, named))
		return true;
	aside_move(work, dot_git, FOLLOWS_IT);
	return false;
}

static void unlock(void *work, const char *path)
{
	aside_unlock(work, path);
}

int git_disarm(struct pool *pool, const struct git_facts *facts, struct git_notes *notes,
	       struct error *err)
{
	struct disarming work = { .pool = pool, .facts = facts, .notes = notes };
	AUTO_WALK struct git_walk walk = { .pool = pool,
					   .top = facts->task_dir,
					   .enclosing = facts->enclosing,
					   .unlock = unlock,
					   .context = &work };
	struct strings marks = { 0 };
	if (!facts->task_dir)
		return 0;
	if (gitwalk_start(&walk, err) < 0)
		aside_note_failure(&work, err);
	for (size_t i = 0; i < walk.folders.count; i++) {
		const char *const folder = walk.folders.items[i];
		bool is_made = disarm_dot_git(&work, &walk, folder);
		if (gitfacts_is_writable(facts, folder) && gitread_is_git_dir(pool, folder)) {
			disarm_git_dir(&work, &walk, folder, NULL);
			is_made = true;
		}
		if (is_made && facts->box_dir)
			VECTOR_PUSH(pool, &marks, gitfacts_mark(pool, folder));
	}
	VECTOR_EACH(path, &facts->programs)
		if (**path == '/')
			disarm_program(&work, *path);
	aside_relock(&work);
	if (facts->box_dir && gitfacts_store_marks(pool, facts->box_dir, &marks, err) < 0)
		aside_note_failure(&work, err);
	*err = work.failure;
	return err->text[0] ? -1 : 0;
}
