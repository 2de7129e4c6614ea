#include "git/disarm.h"

#include <fcntl.h>
#include <limits.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "git/allowed.h"
#include "git/files.h"
#include "git/index.h"
#include "git/walk.h"
#include "policy/autorun.h"

#define RUNS_IT "git on the host would run it"
#define FOLLOWS_IT "git on the host would follow it to a place that is not its own"
#define HARD_LINK "a later jail could change it through its other hard link"

enum {
	MAX_STEPS_BYTES = 16 << 20
};

/* A git dir that the jail could write. */
struct place {
	struct git_walk *walk;
	const char *git_dir;
	const char *work_tree;	 /* through which git comes to it, or NULL */
	bool may_name_work_tree; /* its settings may name any work tree whose ".git" leads here */
};

/* Where a relative path in the settings leads. */
static const char *from_place(const struct place *place, const char *path)
{
	return path_join(place->walk->pool, place->work_tree ? place->work_tree : place->git_dir,
			 path);
}

/* A push to a folder runs that repository's hooks, so it must be one that is disarmed too. */
static bool is_harmless_folder(const struct place *place, const char *path)
{
	struct git_walk *const walk = place->walk;
	struct resolved found;
	struct error missing;
	if (aside_resolve(walk->aside, from_place(place, path), &found, &missing) < 0)
		return missing.code == ENOENT && !aside_is_writable(walk->aside, found.path);
	const char *const folder =
		text_ends(found.path, "/.git") ? path_parent(walk->pool, found.path) : found.path;
	return !aside_is_writable(walk->aside, found.path) || text_equal(folder, walk->top) ||
	       text_equal(path_parent(walk->pool, folder), walk->top);
}

static bool is_harmless_address(const struct place *place, const char *address)
{
	const size_t length = strcspn(address, ":/");
	if (text_starts(address, "file:///"))
		return !strchr(address, '%') &&
		       is_harmless_folder(place, address + strlen("file://"));
	/* Any other scheme, and "NAME::", start the program git-remote-NAME. */
	if (text_starts(address + length, "://"))
		return text_has_word("https http ssh git",
				     pool_strndup(place->walk->pool, address, length));
	if (address[length] == ':')
		return address[length + 1] != ':';
	return address[0] != '~' && is_harmless_folder(place, address);
}

/* A checkout writes to the work tree, so that must not be just any folder. */
static bool is_own_work_tree(const struct place *place, const char *value)
{
	struct git_walk *const walk = place->walk;
	const char *const path = path_join(walk->pool, place->git_dir, value);
	struct resolved found;
	if (aside_resolve(walk->aside, path, &found, ERROR_IGNORED) < 0)
		return false;
	if (!place->may_name_work_tree)
		return place->work_tree && text_equal(found.path, place->work_tree);
	const char *const back = gitfile_git_dir(walk->pool, found.path);
	return back && text_equal(back, place->git_dir) &&
	       aside_is_writable(walk->aside, found.path);
}

static bool is_harmless(const struct place *place, const struct git_settings *all,
			const struct git_setting *setting)
{
	if (gitconfig_is(setting, "core", "worktree"))
		return is_own_work_tree(place, setting->value);
	/* A submodule's git dir must be below "modules", where it is disarmed along with this one.
	 */
	if (text_equal(setting->section, "submodule") && text_equal(setting->key, "gitdir"))
		return !strstr(setting->value, "..") &&
		       path_within(from_place(place, setting->value),
				   path_join(place->walk->pool, place->git_dir, "modules"));
	if (!gitallowed_is_address(setting))
		return gitallowed_is_plain(setting);
	if (text_ends(setting->key, "url"))
		return is_harmless_address(place, setting->value);
	/* Git takes the name of a remote that has no address for a path. */
	const char *const url = gitconfig_get(all, "remote", setting->value, "url");
	return text_equal(setting->value, ".") ||
	       is_harmless_address(place, url ? url : setting->value);
}

static void write_back(struct aside *aside, const struct resolved *old, const char *text)
{
	struct error err;
	AUTO_CLOSE int fd = path_open_exact(AT_FDCWD, old->path, O_WRONLY | O_CREAT | O_EXCL);
	/* Root's jail ran as the folder's owner, whose git must still read the file. */
	if (fd >= 0 && fchmod(fd, (old->info.st_mode & 0666) | S_IRUSR) == 0 &&
	    (geteuid() != 0 || fchown(fd, old->info.st_uid, old->info.st_gid) == 0) &&
	    file_write_all(fd, text, strlen(text)) == 0)
		return;
	error_format(&err, errno, "%s is set aside, and its harmless settings cannot be put back",
		     old->path);
	aside_note_failure(aside, &err);
}

/*
 * Sets the configuration file `name` aside unless all of it is harmless, and writes back what is.
 * Returns the size in bytes that it gives the repository's object names.
 */
static size_t disarm_settings(const struct place *place, const char *name)
{
	struct pool *const pool = place->walk->pool;
	struct resolved file = { .path = path_join(pool, place->git_dir, name) };
	struct git_settings all = { 0 }, kept = { 0 };
	struct bytes text = { 0 };
	struct error err;
	if (lstat(file.path, &file.info) < 0 || !S_ISREG(file.info.st_mode))
		return GITINDEX_SHA1_BYTES;
	aside_unlock(place->walk->aside, file.path);

	/* Git ends a name at a NUL, and so can read a harmless-looking key as another one. */
	const char *reason = file.info.st_nlink > 1 ? HARD_LINK : NULL;
	if (gitfile_read(pool, AT_FDCWD, file.path, GITCONFIG_MAX_BYTES, &text, &err) <= 0 ||
	    gitconfig_parse(pool, text, &all, &err) < 0 || strlen(text.data) != text.size)
		reason = "it cannot be read as git's settings";
	VECTOR_EACH(setting, &all) {
		if (is_harmless(place, &all, setting))
			VECTOR_PUSH(pool, &kept, *setting);
		else if (!reason)
			reason = pool_printf(
				pool,
				"git on the host would obey settings such as %.40s.%.40s, "
				"which are not known to be harmless (the others are kept)",
				setting->section, setting->key);
	}
	if (reason && aside_move(place->walk->aside, file.path, reason))
		write_back(place->walk->aside, &file, gitconfig_format(pool, &kept));
	return gitconfig_is_sha256(&kept) ? GITINDEX_SHA256_BYTES : GITINDEX_SHA1_BYTES;
}

static struct git_names list(struct git_walk *walk, const char *dir)
{
	struct git_names names;
	struct error err;
	aside_unlock(walk->aside, dir);
	if (gitfile_list(walk->pool, dir, &names, &err) < 0)
		aside_note_failure(walk->aside, &err);
	return names;
}

/* A later jail gets the file read-only, but could still write it under its other name. */
static bool disarm_hard_link(struct git_walk *walk, const char *path)
{
	struct stat info;
	return lstat(path, &info) == 0 && S_ISREG(info.st_mode) && info.st_nlink > 1 &&
	       aside_move(walk->aside, path, HARD_LINK);
}

/* No hook has a dot in its name, so git's samples and what is already set aside stay. */
static void disarm_hooks(struct git_walk *walk, const char *dir)
{
	const struct git_names names = list(walk, dir);
	VECTOR_EACH(item, &names)
		if (!strchr(item->name, '.') && item->type != S_IFDIR)
			aside_move(walk->aside, path_join(walk->pool, dir, item->name), RUNS_IT);
}

/* These folders are an old way to define remotes, with one file for each. */
static void disarm_remote_files(struct git_walk *walk, const char *dir)
{
	const struct git_names names = list(walk, dir);
	VECTOR_EACH(item, &names)
		if (!strstr(item->name, AUTORUN_ASIDE))
			aside_move(walk->aside, path_join(walk->pool, dir, item->name), FOLLOWS_IT);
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
static void disarm_steps(struct git_walk *walk, const char *git_dir)
{
	static const char *const names[] = { "rebase-merge/git-rebase-todo",
					     "rebase-merge/strategy", "sequencer/opts" };
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		struct resolved file;
		struct bytes text;
		struct error err;
		const char *const path = path_join(walk->pool, git_dir, names[i]);
		if (aside_resolve(walk->aside, path, &file, &err) < 0 ||
		    disarm_hard_link(walk, file.path))
			continue;
		const int found =
			gitfile_read(walk->pool, AT_FDCWD, file.path, MAX_STEPS_BYTES, &text, &err);
		if (found < 0 || strlen(text.data) != text.size || has_command(names[i], text.data))
			aside_move(walk->aside, file.path,
				   "git on the host would run a command in it");
	}
}

/* Returns the size of the repository's object names. */
static size_t disarm_files(struct git_walk *walk, const struct place *place)
{
	disarm_hooks(walk, path_join(walk->pool, place->git_dir, "hooks"));
	disarm_steps(walk, place->git_dir);
	disarm_remote_files(walk, path_join(walk->pool, place->git_dir, "remotes"));
	disarm_remote_files(walk, path_join(walk->pool, place->git_dir, "branches"));
	disarm_settings(place, "config.worktree");
	return disarm_settings(place, "config");
}

/*
 * Git reads its settings and hooks through symlinks, writes its logs through them, and waits at a
 * pipe. Adds the git dirs of submodules and linked worktrees to `inner`.
 */
static void disarm_links(struct git_walk *walk, const char *git_dir, struct strings *inner)
{
	struct strings stack = { 0 };
	VECTOR_PUSH(walk->pool, &stack, git_dir);
	while (stack.count) {
		const char *const dir = stack.items[--stack.count];
		if (!gitwalk_is_new(walk, "links", dir))
			continue;
		const struct git_names names = list(walk, dir);
		if (dir != git_dir && gitfile_is_git_dir(walk->pool, dir))
			VECTOR_PUSH(walk->pool, inner, dir);
		VECTOR_EACH(item, &names) {
			const char *const path = path_join(walk->pool, dir, item->name);
			if (item->type == S_IFREG || item->type == S_IFSOCK ||
			    (dir == git_dir && item->type == S_IFDIR &&
			     text_equal(item->name, "objects")) ||
			    !aside_is_writable(walk->aside, path))
				continue;
			const char *const reason = item->type == S_IFLNK ? FOLLOWS_IT
						   : item->type == S_IFDIR
							   ? "it is too deep to check"
							   : "git on the host would hang at it";
			if (item->type == S_IFDIR && !gitwalk_is_too_deep(path))
				VECTOR_PUSH(walk->pool, &stack, path);
			else if (!strstr(item->name, AUTORUN_ASIDE))
				aside_move(walk->aside, path, reason);
		}
	}
}

/* The git dir whose settings and hooks count for this one: itself, or one that the jail made. */
static const char *find_common_dir(struct git_walk *walk, const char *git_dir)
{
	const char *const file = path_join(walk->pool, git_dir, "commondir");
	const char *named;
	struct resolved common;
	struct error err;
	if ((aside_resolve(walk->aside, file, &common, &err) < 0 && err.code == ENOENT) ||
	    disarm_hard_link(walk, file))
		return git_dir;
	if (gitfile_read_pointer(walk->pool, file, "", &named, &err) == 0 && named &&
	    aside_resolve(walk->aside, named, &common, &err) == 0 &&
	    !gitwalk_is_too_deep(common.path) && aside_is_writable(walk->aside, common.path) &&
	    gitfile_is_git_dir(walk->pool, common.path))
		return common.path;
	aside_move(walk->aside, file, FOLLOWS_IT);
	return git_dir;
}

/* Disarms what a git dir holds and leads to, each once, but not its own settings. */
static void disarm_inside(struct git_walk *walk, const char *git_dir)
{
	struct strings dirs = { 0 };
	VECTOR_PUSH(walk->pool, &dirs, git_dir);
	for (size_t i = 0; i < dirs.count; i++) {
		const char *const dir = dirs.items[i];
		if (!gitwalk_is_new(walk, "inside", dir))
			continue;
		disarm_links(walk, dir, &dirs);
		VECTOR_PUSH(walk->pool, &dirs, find_common_dir(walk, dir));
		if (i > 0)
			disarm_files(walk, &(struct place){ walk, dir, NULL, true });
	}
}

/* A folder of hooks, a script or an include that the host's settings name. */
static void disarm_program(struct git_walk *walk, const char *path)
{
	struct resolved found;
	const int result = aside_resolve(walk->aside, path, &found, ERROR_IGNORED);
	if (result < 0)
		VECTOR_EACH(link, &found.links)
			if (aside_move(walk->aside, link->path, RUNS_IT))
				return;
	if (result == 0 && !S_ISDIR(found.info.st_mode))
		aside_move(walk->aside, found.path, RUNS_IT);
	else if (result == 0 && aside_is_writable(walk->aside, found.path))
		disarm_hooks(walk, found.path);
}

/* `work_tree` is NULL if git takes the folder itself for a bare repository. */
static void disarm_git_dir(struct git_walk *walk, const char *git_dir, const char *work_tree)
{
	const struct place place = { walk, git_dir, work_tree, false };
	disarm_inside(walk, git_dir);
	size_t hash_bytes = disarm_files(walk, &place);
	VECTOR_EACH(name, &walk->git->programs)
		if (**name != '/')
			disarm_program(walk, from_place(&place, *name));
	if (!work_tree)
		return;
	const struct place common = { walk, find_common_dir(walk, git_dir), NULL, true };
	if (!text_equal(common.git_dir, git_dir))
		hash_bytes = disarm_settings(&common, "config");

	const char *const index = path_join(walk->pool, git_dir, "index");
	aside_unlock(walk->aside, index);
	disarm_hard_link(walk, index);
	if (gitwalk_add_gitlinks(walk, git_dir, work_tree, hash_bytes, ERROR_IGNORED) <= 0)
		aside_move(walk->aside, index,
			   "the repositories that it names cannot be checked (\"git reset\" "
			   "makes a new index)");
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

static void enter_protected(struct git_walk *walk, const char *work_tree)
{
	struct error err;
	if (gitwalk_enter(walk, work_tree, &err) < 0)
		aside_note_failure(walk->aside, &err);
}

/* Returns false if the ".git" of `work_tree`, which leads to `named`, must not stay. */
static bool follow(struct git_walk *walk, const char *work_tree, const char *named)
{
	struct resolved target;
	struct error err;
	/* In a box, a new worktree's git dir is in the box's own, and so missing on the host. */
	if (aside_resolve(walk->aside, named, &target, &err) < 0)
		return err.code == ENOENT && !aside_is_writable(walk->aside, target.path);
	if (gitwalk_is_too_deep(target.path) || !gitfile_is_git_dir(walk->pool, target.path))
		return false;
	if (aside_is_writable(walk->aside, target.path)) {
		disarm_git_dir(walk, target.path, work_tree);
		return true;
	}
	/* Another repository's settings would name hooks in this work tree. */
	if (!points_back(walk->pool, target.path, work_tree))
		return false;
	enter_protected(walk, work_tree);
	return true;
}

/* Returns whether the folder has a ".git" that the jail could write. */
static bool disarm_dot_git(struct git_walk *walk, const char *folder)
{
	const char *const dot_git = path_join(walk->pool, folder, ".git"), *named = NULL;
	char link[PATH_MAX] = "";
	struct stat info;
	struct error err;
	if (!aside_is_writable(walk->aside, dot_git)) {
		enter_protected(walk, folder);
		return false;
	}
	if (lstat(dot_git, &info) < 0)
		return false;
	if (S_ISDIR(info.st_mode)) {
		disarm_git_dir(walk, dot_git, folder);
		return true;
	}
	aside_unlock(walk->aside, dot_git);
	if (readlink(dot_git, link, sizeof(link) - 1) > 0)
		named = path_join(walk->pool, folder, pool_strdup(walk->pool, link));
	else if (S_ISREG(info.st_mode) &&
		 gitfile_read_pointer(walk->pool, dot_git, "gitdir: ", &named, &err) == 0 && !named)
		return false; /* It names no git dir. Some caches have an empty one, to stop git. */
	if (disarm_hard_link(walk, dot_git))
		return false;
	if (named && follow(walk, folder, named))
		return true;
	aside_move(walk->aside, dot_git, FOLLOWS_IT);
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
	AUTO_WALK struct git_walk walk = { .pool = pool, .git = git, .aside = aside };
	struct strings made = { 0 };
	if (!can_write_task_dir(aside, git))
		return 0;
	if (gitwalk_start(&walk, err) < 0)
		aside_note_failure(aside, err);
	for (size_t i = 0; i < walk.folders.count; i++) {
		const char *const folder = walk.folders.items[i];
		const bool has_dot_git = disarm_dot_git(&walk, folder);
		const bool is_bare =
			aside_is_writable(aside, folder) && gitfile_is_git_dir(pool, folder);
		if (is_bare)
			disarm_git_dir(&walk, folder, NULL);
		if (has_dot_git || is_bare)
			VECTOR_PUSH(pool, &made, folder);
	}
	VECTOR_EACH(path, &git->programs)
		if (**path == '/')
			disarm_program(&walk, *path);
	if (gitwalk_mark(&walk, &made, err) < 0)
		aside_note_failure(aside, err);
	return aside_finish(aside, err);
}

bool git_finds_unprotected(const struct aside *aside, const struct git_summary *git)
{
	struct pool *const pool = aside->pool;
	AUTO_WALK struct git_walk walk = { .pool = pool, .git = git };
	if (!can_write_task_dir(aside, git) || !git->reach.policy->box_dir ||
	    gitwalk_start(&walk, ERROR_IGNORED) < 0)
		return false;
	for (size_t i = 0; i < walk.folders.count; i++) {
		const char *const folder = walk.folders.items[i];
		if (!aside_is_writable(aside, path_join(pool, folder, ".git")))
			gitwalk_enter(&walk, folder, ERROR_IGNORED);
		/* The box has its own watch on the ".git" of the top. */
		else if (!text_equal(folder, walk.top) && !gitwalk_is_marked(&walk, folder) &&
			 (gitfile_git_dir(pool, folder) || gitfile_is_git_dir(pool, folder)))
			return true;
	}
	return false;
}
