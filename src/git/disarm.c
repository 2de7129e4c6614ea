#include "git/disarm.h"

#include <fcntl.h>
#include <limits.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "git/disarm_settings.h"
#include "git/files.h"
#include "git/marks.h"
#include "git/walk.h"
#include "policy/autorun.h"

#define RUNS_IT "git on the host would run it"
#define FOLLOWS_IT "git on the host would follow it to a place that is not its own"

enum {
	MAX_STEPS_BYTES = 16 << 20
};

struct disarming {
	struct pool *pool;
	struct aside *aside;
	const struct git_summary *git;
	struct git_walk *walk;
};

static struct git_names list(struct disarming *work, const char *dir)
{
	struct git_names names;
	struct error err;
	aside_unlock(work->aside, dir);
	if (gitfile_list(work->pool, dir, &names, &err) < 0)
		aside_note_failure(work->aside, &err);
	return names;
}

/* Whether this step comes to the folder for the first time. */
static bool is_new(struct disarming *work, const char *step, const char *dir)
{
	return gitwalk_is_new(work->walk, pool_printf(work->pool, "%s %s", step, dir));
}

/* A later jail gets the file read-only, but could still write it under its other name. */
static bool disarm_hard_link(struct disarming *work, const char *path)
{
	struct stat info;
	return lstat(path, &info) == 0 && S_ISREG(info.st_mode) && info.st_nlink > 1 &&
	       aside_move(work->aside, path, DISARM_HARD_LINK);
}

/* No hook has a dot in its name, so git's samples and what is already set aside stay. */
static void disarm_hooks(struct disarming *work, const char *dir)
{
	const struct git_names names = list(work, dir);
	VECTOR_EACH(item, &names)
		if (!strchr(item->name, '.') && item->type != S_IFDIR)
			aside_move(work->aside, path_join(work->pool, dir, item->name), RUNS_IT);
}

/* These folders are an old way to define remotes, with one file for each. */
static void disarm_remote_files(struct disarming *work, const char *dir)
{
	const struct git_names names = list(work, dir);
	VECTOR_EACH(item, &names)
		if (!strstr(item->name, AUTORUN_ASIDE))
			aside_move(work->aside, path_join(work->pool, dir, item->name), FOLLOWS_IT);
}

static bool has_command(const char *name, char *text)
{
	/* The other files name a merge strategy. With a slash, that is a file in the work tree. */
	if (!text_ends(name, "/git-rebase-todo"))
		return strchr(text, '/');
	for (char *line; (line = strsep(&text, "\n"));) {
		line += strspn(line, " \t\r");
		if (line[0] == 'x' || text_starts(line, "exec"))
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
		const char *const path = path_join(work->pool, git_dir, names[i]);
		if (aside_resolve(work->aside, path, &file, &err) < 0 ||
		    disarm_hard_link(work, file.path))
			continue;
		const int found =
			gitfile_read(work->pool, AT_FDCWD, file.path, MAX_STEPS_BYTES, &text, &err);
		if (found < 0 || strlen(text.data) != text.size || has_command(names[i], text.data))
			aside_move(work->aside, file.path,
				   "git on the host would run a command in it");
	}
}

static struct disarm_place place_of(const struct disarming *work, const char *git_dir)
{
	return (struct disarm_place){ .aside = work->aside,
				      .task_dir = work->git->reach.task_dir,
				      .git_dir = git_dir,
				      .may_name_work_tree = true };
}

/* Returns the size of the repository's object names. */
static size_t disarm_files(struct disarming *work, const struct disarm_place *place)
{
	disarm_hooks(work, path_join(work->pool, place->git_dir, "hooks"));
	disarm_steps(work, place->git_dir);
	disarm_remote_files(work, path_join(work->pool, place->git_dir, "remotes"));
	disarm_remote_files(work, path_join(work->pool, place->git_dir, "branches"));
	disarm_settings(place, "config.worktree");
	return disarm_settings(place, "config");
}

/*
 * Git reads its settings and hooks through symlinks, writes its logs through them, and waits at a
 * pipe. Adds the git dirs of submodules and linked worktrees to `inner`.
 */
static void disarm_links(struct disarming *work, const char *git_dir, struct strings *inner)
{
	struct strings stack = { 0 };
	VECTOR_PUSH(work->pool, &stack, git_dir);
	while (stack.count) {
		const char *const dir = stack.items[--stack.count];
		if (!is_new(work, "links", dir))
			continue;
		const struct git_names names = list(work, dir);
		if (dir != git_dir && gitfile_is_git_dir(work->pool, dir))
			VECTOR_PUSH(work->pool, inner, dir);
		VECTOR_EACH(item, &names) {
			const char *const path = path_join(work->pool, dir, item->name);
			if (item->type == S_IFREG || item->type == S_IFSOCK ||
			    (dir == git_dir && item->type == S_IFDIR &&
			     text_equal(item->name, "objects")) ||
			    !aside_is_writable(work->aside, path))
				continue;
			const char *const reason = item->type == S_IFLNK ? FOLLOWS_IT
						   : item->type == S_IFDIR
							   ? "it is too deep to check"
							   : "git on the host would hang at it";
			if (item->type == S_IFDIR && !gitwalk_is_too_deep(path))
				VECTOR_PUSH(work->pool, &stack, path);
			else if (!strstr(item->name, AUTORUN_ASIDE))
				aside_move(work->aside, path, reason);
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
	if ((aside_resolve(work->aside, file, &common, &err) < 0 && err.code == ENOENT) ||
	    disarm_hard_link(work, file))
		return git_dir;
	if (gitfile_read_pointer(work->pool, file, "", &named, &err) == 0 && named &&
	    aside_resolve(work->aside, named, &common, &err) == 0 &&
	    !gitwalk_is_too_deep(common.path) && aside_is_writable(work->aside, common.path) &&
	    gitfile_is_git_dir(work->pool, common.path))
		return common.path;
	aside_move(work->aside, file, FOLLOWS_IT);
	return git_dir;
}

/* Disarms what a git dir holds and leads to, each once, but not its own settings. */
static void disarm_inside(struct disarming *work, const char *git_dir)
{
	struct strings dirs = { 0 };
	VECTOR_PUSH(work->pool, &dirs, git_dir);
	for (size_t i = 0; i < dirs.count; i++) {
		const char *const dir = dirs.items[i];
		if (!is_new(work, "inside", dir))
			continue;
		disarm_links(work, dir, &dirs);
		const char *const common = find_common_dir(work, dir);
		VECTOR_PUSH(work->pool, &dirs, common);
		const struct disarm_place place = place_of(work, dir);
		if (i > 0)
			disarm_files(work, &place);
	}
}

/* A folder of hooks, a script or an include that the host's settings name. */
static void disarm_program(struct disarming *work, const char *path)
{
	struct resolved found;
	struct error err;
	const int result = aside_resolve(work->aside, path, &found, &err);
	if (result < 0)
		VECTOR_EACH(link, &found.links)
			if (aside_move(work->aside, link->path, RUNS_IT))
				return;
	if (result == 0 && !S_ISDIR(found.info.st_mode))
		aside_move(work->aside, found.path, RUNS_IT);
	else if (result == 0 && aside_is_writable(work->aside, found.path))
		disarm_hooks(work, found.path);
}

/* `work_tree` is NULL if git takes the folder itself for a bare repository. */
static void disarm_git_dir(struct disarming *work, const char *git_dir, const char *work_tree)
{
	struct pool *const pool = work->pool;
	const struct disarm_place place = { work->aside, work->git->reach.task_dir, git_dir,
					    work_tree, false };
	struct error err;
	disarm_inside(work, git_dir);
	size_t hash_bytes = disarm_files(work, &place);
	VECTOR_EACH(name, &work->git->programs)
		if (**name != '/')
			disarm_program(work,
				       path_join(pool, work_tree ? work_tree : git_dir, *name));
	if (!work_tree)
		return;
	const struct disarm_place common = place_of(work, find_common_dir(work, git_dir));
	if (!text_equal(common.git_dir, git_dir))
		hash_bytes = disarm_settings(&common, "config");

	const char *const index = path_join(pool, git_dir, "index");
	aside_unlock(work->aside, index);
	disarm_hard_link(work, index);
	const int result = gitwalk_add_gitlinks(work->walk, git_dir, work_tree, hash_bytes, &err);
	if (result <= 0)
		aside_move(
			work->aside, index,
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
	if (gitfile_read_pointer(pool, path_join(pool, git_dir, "gitdir"), "", &named, &err) == 0 &&
	    named)
		return text_equal(path_normalize(pool, named), path_join(pool, work_tree, ".git"));
	if (path_resolve(pool, path_join(pool, git_dir, "config"), &file, &err) < 0 ||
	    gitfile_read(pool, AT_FDCWD, file.path, GITCONFIG_MAX_BYTES, &text, &err) < 0 ||
	    gitconfig_parse(pool, text, &settings, &err) < 0)
		return false;
	named = gitconfig_get(&settings, "core", NULL, "worktree");
	return named &&
	       text_equal(path_normalize(pool, path_join(pool, git_dir, named)), work_tree);
}

static void enter_protected(struct disarming *work, const char *work_tree)
{
	struct error err;
	if (gitwalk_enter(work->walk, work_tree, &err) < 0)
		aside_note_failure(work->aside, &err);
}

/* Returns false if the ".git" of `work_tree`, which leads to `named`, must not stay. */
static bool follow(struct disarming *work, const char *work_tree, const char *named)
{
	struct resolved target;
	struct error err;
	/* In a box, a new worktree's git dir is in the box's own, and so missing on the host. */
	if (aside_resolve(work->aside, named, &target, &err) < 0)
		return err.code == ENOENT && !aside_is_writable(work->aside, target.path);
	if (gitwalk_is_too_deep(target.path) || !gitfile_is_git_dir(work->pool, target.path))
		return false;
	if (aside_is_writable(work->aside, target.path)) {
		disarm_git_dir(work, target.path, work_tree);
		return true;
	}
	/* Another repository's settings would name hooks in this work tree. */
	if (!points_back(work->pool, target.path, work_tree))
		return false;
	enter_protected(work, work_tree);
	return true;
}

/* Returns whether the folder has a ".git" that the jail could write. */
static bool disarm_dot_git(struct disarming *work, const char *folder)
{
	const char *const dot_git = path_join(work->pool, folder, ".git"), *named = NULL;
	char link[PATH_MAX] = "";
	struct stat info;
	struct error err;
	if (!aside_is_writable(work->aside, dot_git)) {
		enter_protected(work, folder);
		return false;
	}
	if (lstat(dot_git, &info) < 0)
		return false;
	if (S_ISDIR(info.st_mode)) {
		disarm_git_dir(work, dot_git, folder);
		return true;
	}
	aside_unlock(work->aside, dot_git);
	if (readlink(dot_git, link, sizeof(link) - 1) > 0)
		named = path_join(work->pool, folder, pool_strdup(work->pool, link));
	else if (S_ISREG(info.st_mode) &&
		 gitfile_read_pointer(work->pool, dot_git, "gitdir: ", &named, &err) == 0 && !named)
		return false; /* It names no git dir. Some caches have an empty one, to stop git. */
	if (disarm_hard_link(work, dot_git))
		return false;
	if (named && follow(work, folder, named))
		return true;
	aside_move(work->aside, dot_git, FOLLOWS_IT);
	return false;
}

static bool can_write_task_dir(const struct aside *aside, const struct git_summary *git)
{
	VECTOR_EACH(path, &aside->writable)
		if (git->reach.shows_task && path_within(*path, git->reach.task_dir))
			return true;
	return false;
}

int git_disarm(struct aside *aside, const struct git_summary *git, struct error *err)
{
	struct pool *const pool = aside->pool;
	AUTO_WALK struct git_walk walk = { .pool = pool,
					   .top = git->reach.task_dir,
					   .enclosing = git->enclosing,
					   .aside = aside };
	struct disarming work = { pool, aside, git, &walk };
	struct strings made = { 0 };
	if (!can_write_task_dir(aside, git))
		return 0;
	if (gitwalk_start(&walk, err) < 0)
		aside_note_failure(aside, err);
	for (size_t i = 0; i < walk.folders.count; i++) {
		const char *const folder = walk.folders.items[i];
		const bool has_dot_git = disarm_dot_git(&work, folder);
		const bool is_bare =
			aside_is_writable(aside, folder) && gitfile_is_git_dir(pool, folder);
		if (is_bare)
			disarm_git_dir(&work, folder, NULL);
		if (has_dot_git || is_bare)
			VECTOR_PUSH(pool, &made, folder);
	}
	VECTOR_EACH(path, &git->programs)
		if (**path == '/')
			disarm_program(&work, *path);

	const char *const box_dir = git->reach.policy->box_dir;
	if (box_dir && gitmarks_store(pool, box_dir, &made, err) < 0)
		aside_note_failure(aside, err);
	return aside_finish(aside, err);
}

bool git_finds_unprotected(const struct aside *aside, const struct git_summary *git)
{
	struct pool *const pool = aside->pool;
	AUTO_WALK struct git_walk walk = { .pool = pool,
					   .top = git->reach.task_dir,
					   .enclosing = git->enclosing };
	struct strings marks;
	struct error unknown;
	if (!can_write_task_dir(aside, git) || !git->reach.policy->box_dir ||
	    gitwalk_start(&walk, &unknown) < 0)
		return false;
	for (size_t i = 0; i < walk.folders.count; i++) {
		const char *const folder = walk.folders.items[i];
		const bool is_writable = aside_is_writable(aside, path_join(pool, folder, ".git"));
		if (!is_writable)
			gitwalk_enter(&walk, folder, &unknown);
		/* The box has its own watch on the ".git" of the top. */
		if (is_writable && !text_equal(folder, walk.top) &&
		    (gitfile_git_dir(pool, folder) || gitfile_is_git_dir(pool, folder)) &&
		    gitmarks_load(pool, git->reach.policy->box_dir, &marks, &unknown) == 0 &&
		    !gitmarks_cover(pool, &marks, folder))
			return true;
	}
	return false;
}
