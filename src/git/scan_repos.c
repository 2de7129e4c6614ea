/* git_scan(): finds the repositories that git on the host would enter. */
#include "base/cleanup.h"
#include "base/text.h"
#include "git/scan_steps.h"
#include "git/walk.h"

enum {
	MAX_NESTED = 1000
};

/* Resolves the git dir that a file names, and seals it even if it is missing. */
static bool follow_and_seal(struct scan *scan, const char *file, const char *prefix,
			    struct resolved *git_dir)
{
	const char *const named = scan_read_pointer(scan, file, prefix);
	const bool is_there = named && scan_resolve(scan, named, git_dir);
	if (named)
		scan_seal(
			scan, named,
			pool_printf(scan->pool,
				    "%s names the missing git dir %s, which the jail could create; "
				    "remove the file",
				    file, named));
	return is_there;
}

/* With a "commondir" file, the settings and hooks of another git dir count for this one. */
static int add_git_dir(struct scan *scan, const struct repo_location *location, struct error *err)
{
	const char *const file = path_join(scan->pool, location->dir.path, "commondir");
	struct repo_location common = { .work_tree = location->work_tree,
					.found_in = location->found_in };
	if (scan->user_error.text[0]) {
		*err = scan->user_error;
		return -1;
	}
	scan->files_read = 0;
	if (scan_add_repo(scan, location, err) < 0)
		return -1;
	const bool has_common = access(file, F_OK) == 0 &&
				follow_and_seal(scan, file, "", &common.dir) &&
				gitfile_is_git_dir(scan->pool, common.dir.path);
	return has_common ? scan_add_repo(scan, &common, err) : 0;
}

/*
 * The folder to show for a git dir that a .git file names, if that dir names the work tree in turn.
 * A jail can write a .git file, so without that it could ask for any repository on the host.
 */
static bool find_common_dir(struct scan *scan, const char *work_tree,
			    const struct resolved *git_dir, struct resolved *common)
{
	struct pool *const pool = scan->pool;
	const char *const holder = path_parent(pool, git_dir->path);
	struct git_config config = { 0 };
	struct resolved back;
	if (scan_follow(scan, path_join(pool, git_dir->path, "commondir"), common))
		return text_equal(holder, path_join(pool, common->path, "worktrees")) &&
		       !path_within(work_tree, holder) &&
		       scan_follow(scan, path_join(pool, git_dir->path, "gitdir"), &back) &&
		       text_equal(back.path, path_join(pool, work_tree, ".git"));

	*common = *git_dir;
	if (scan_read_config(scan, path_join(pool, git_dir->path, "config"), "local", &config,
			     ERROR_IGNORED) < 0)
		return false;
	const char *const named = scan_find_work_tree(scan, &config.own, git_dir->path);
	return named && text_equal(named, work_tree) && !path_within(work_tree, git_dir->path);
}

static void show_outside(struct scan *scan, struct resolved path)
{
	path.links = (struct path_links){ 0 };
	if (!path_within(path.path, scan->reach->task_dir))
		scan_add_rule(scan, GIT_SHOW, &path, NULL);
}

static int add_git_file(struct scan *scan, const char *work_tree, const struct resolved *file,
			bool is_own, struct error *err)
{
	struct pool *const pool = scan->pool;
	struct repo_location location = { .found_in = work_tree };
	struct resolved git_dir;
	scan_add_rule(scan, GIT_PROTECT, file, NULL);
	if (!follow_and_seal(scan, file->path, "gitdir: ", &git_dir) ||
	    !S_ISDIR(git_dir.info.st_mode))
		return 0;

	const bool points_back = find_common_dir(scan, work_tree, &git_dir, &location.dir);
	if (!points_back &&
	    (path_within(work_tree, git_dir.path) ||
	     (access(path_join(pool, git_dir.path, "HEAD"), F_OK) < 0 && path_is_unusable(errno))))
		return 0;
	/* Even a git dir that is not shown names hooks in the work tree. */
	if (!points_back)
		location.dir = git_dir;
	if (text_equal(location.dir.path, git_dir.path))
		location.work_tree = work_tree;
	if (points_back && is_own) {
		location.own_dir = git_dir.path;
		show_outside(scan, location.dir);
		show_outside(scan, *file);
		scan_add_rule(scan, GIT_REPLACE, file,
			      pool_printf(pool, "gitdir: %s\n",
					  git_path_in_jail(pool, scan->out, git_dir.path)));
	}
	return add_git_dir(scan, &location, err);
}

/* `is_own` is set for the task dir's repository, which the jail is to read. */
static int add_repository(struct scan *scan, const char *work_tree, bool is_own, struct error *err)
{
	struct resolved dot_git = { .path = path_join(scan->pool, work_tree, ".git") };
	if (lstat(dot_git.path, &dot_git.info) < 0)
		return errno == ENOENT ? 0 : error_set(err, errno, "cannot use %s", dot_git.path);
	if (S_ISREG(dot_git.info.st_mode))
		return add_git_file(scan, work_tree, &dot_git, is_own, err);
	if (!S_ISDIR(dot_git.info.st_mode))
		return error_set(
			err, 0,
			"%s is a %s, which cannot be kept read-only; make it a folder, or a "
			"file with a \"gitdir:\" line",
			dot_git.path, S_ISLNK(dot_git.info.st_mode) ? "symlink" : "special file");
	if (is_own)
		show_outside(scan, dot_git);
	const struct repo_location location = { dot_git, work_tree, work_tree,
						is_own ? dot_git.path : NULL };
	return add_git_dir(scan, &location, err);
}

/* Whether the git dir of this work tree has been added, as part of another repository. */
static bool is_known(const struct scan *scan, const char *work_tree)
{
	struct pool *const pool = scan->pool;
	VECTOR_EACH(repo, &scan->out->repos) {
		VECTOR_EACH(dir, &repo->dirs) {
			if (!dir->work_tree || !text_equal(dir->work_tree, work_tree))
				continue;
			const char *const git_dir = gitfile_git_dir(pool, work_tree);
			if (git_dir && text_equal(path_join(pool, git_dir, ""),
						  path_join(pool, repo->dir.path, dir->name)))
				return true;
		}
	}
	return false;
}

/* The submodules with no git dir under .git/modules, which "git status" on the host looks into. */
static int add_other_submodules(struct scan *scan, const char *work_tree, struct error *err)
{
	struct pool *const pool = scan->pool;
	const bool reaches_host = scan->reach->policy->fs.task.value == TASK_WRITE;
	struct git_config list = { 0 };
	struct resolved found;
	if (!scan_resolve(scan, path_join(pool, work_tree, ".gitmodules"), &found) ||
	    scan_read_config(scan, found.path, "local", &list, ERROR_IGNORED) < 0)
		return 0;
	if (reaches_host)
		scan_add_rule(scan, GIT_PROTECT, &found, NULL);
	VECTOR_EACH(setting, &list.own) {
		if (!text_equal(setting->key, "path") ||
		    !scan_resolve(scan, path_join(pool, work_tree, setting->value), &found) ||
		    found.links.count || !S_ISDIR(found.info.st_mode) ||
		    path_within(work_tree, found.path) || !path_within(found.path, work_tree))
			continue;
		if (access(path_join(pool, found.path, ".git"), F_OK) < 0) {
			if (reaches_host)
				scan_add_rule(scan, GIT_PROTECT, &found, NULL);
		} else if (!is_known(scan, found.path) &&
			   add_repository(scan, found.path, false, err) < 0) {
			return -1;
		}
	}
	return 0;
}

/* A git dir that is found other than by a ".git" folder or file. `dir` may be NULL. */
static int add_if_git_dir(struct scan *scan, const char *dir, const char *found_in,
			  const char *work_tree, struct error *err)
{
	struct repo_location location = { .work_tree = work_tree, .found_in = found_in };
	if (!dir || !gitfile_is_git_dir(scan->pool, dir))
		return 0;
	return path_resolve(scan->pool, dir, &location.dir, err) < 0
		       ? -1
		       : add_git_dir(scan, &location, err);
}

/* Unlike the task dir's own, it may be a symlink, or closed to the caller. */
static int add_nested_dot_git(struct scan *scan, const char *folder, struct error *err)
{
	struct pool *const pool = scan->pool;
	const char *const dot_git = path_join(pool, folder, ".git"), *named;
	struct stat info;
	if (lstat(dot_git, &info) < 0)
		return path_is_unusable(errno) ? 0
					       : error_set(err, errno, "cannot use %s", dot_git);
	if (!S_ISLNK(info.st_mode) && is_known(scan, folder))
		return 0;
	const bool is_readable = access(dot_git, R_OK) == 0 || !path_is_unusable(errno);
	/* A file that names no git dir leads git nowhere. Some caches have an empty one. */
	if (is_readable && S_ISREG(info.st_mode) &&
	    gitfile_read_pointer(pool, dot_git, "gitdir: ", &named, err) == 0 && !named)
		return 0;
	if (is_readable && (S_ISREG(info.st_mode) || S_ISDIR(info.st_mode)))
		return add_repository(scan, folder, false, err);

	scan_seal(
		scan, dot_git,
		pool_printf(scan->pool,
			    "%s leads to a missing git dir, which the jail could create; remove it",
			    dot_git));
	return add_if_git_dir(scan, is_readable ? gitfile_git_dir(pool, folder) : NULL, folder,
			      folder, err);
}

/* The repositories below the top that git on the host would enter. */
static int add_nested(struct scan *scan, struct error *err)
{
	struct pool *const pool = scan->pool;
	AUTO_WALK struct git_walk walk = { .pool = pool, .git = scan->out };
	if (gitwalk_start(&walk, err) < 0)
		return -1;
	for (size_t i = 0; i < walk.folders.count; i++) {
		const char *const folder = walk.folders.items[i];
		const bool is_top = text_equal(folder, walk.top);
		if (walk.folders.count > MAX_NESTED)
			return error_set(err, 0,
					 "%s holds more than %d repositories to keep read-only; "
					 "run in the one that the job needs",
					 walk.top, MAX_NESTED);
		if (!is_top && (path_within_any(folder, &scan->reach->hidden) ||
				gitwalk_is_marked(&walk, folder)))
			continue;
		if ((!is_top && (add_nested_dot_git(scan, folder, err) < 0 ||
				 add_if_git_dir(scan, folder, folder, NULL, err) < 0)) ||
		    gitwalk_enter(&walk, folder, err) < 0)
			return -1;
	}
	VECTOR_EACH(git_dir, &walk.unread)
		if (scan->reach->policy->fs.task.value >= TASK_REVIEW)
			VECTOR_PUSH(
				pool, &scan->out->weaker,
				pool_printf(pool,
					    "%s/index is not a valid index, so repositories that "
					    "only it names are not kept read-only",
					    *git_dir));
	return 0;
}

/* The rules in the folders between the top and the task dir count in the task dir too. */
static void show_enclosing_rules(struct scan *scan, const char *top)
{
	struct resolved file;
	for (const char *dir = scan->reach->task_dir; !text_equal(dir, top);) {
		dir = path_parent(scan->pool, dir);
		for (const char *const *name = WORDS(".gitignore", ".gitattributes"); *name; name++)
			if (scan_resolve(scan, path_join(scan->pool, dir, *name), &file) &&
			    !file.links.count && S_ISREG(file.info.st_mode))
				show_outside(scan, file);
	}
}

/* The task dir's repository, or with fs.repo the one around it. */
static int add_own(struct scan *scan, struct error *err)
{
	struct pool *const pool = scan->pool;
	const struct git_reach *const reach = scan->reach;
	struct git_summary *const out = scan->out;
	const char *top = reach->task_dir;
	if (add_repository(scan, top, reach->shows_task, err) < 0)
		return -1;
	if (reach->policy->fs.repo.value && reach->shows_task && !out->repos.count &&
	    (top = git_enclosing_work_tree(pool, top))) {
		if (!text_equal(reach->task_dir, reach->task_target))
			return error_set(
				err, 0,
				"%s: the task dir must keep its place in the repository %s; "
				"drop --mount-at",
				reach->policy->fs.repo.origin, top);
		if (add_repository(scan, top, true, err) < 0)
			return -1;
		show_enclosing_rules(scan, top);
	}
	out->is_shown = out->own_dir != NULL;
	out->work_tree = out->is_shown ? top : NULL;
	if (out->is_shown && scan_mark_hidden_files(scan, err) < 0)
		return -1;
	return out->repos.count ? add_other_submodules(scan, reach->task_dir, err) : 0;
}

/* An enclosing repository may keep hooks in the task dir. One that git cannot use is no risk. */
static int add_enclosing(struct scan *scan, struct error *err)
{
	struct pool *const pool = scan->pool;
	const char *const own = scan->out->work_tree;
	VECTOR_EACH(dir, &scan->out->enclosing) {
		if ((own && text_equal(*dir, own)) || add_repository(scan, *dir, false, err) == 0)
			continue;
		if (path_within_any(path_join(pool, *dir, ".git"), &scan->reach->shown))
			return -1;
		scan_note_failure(scan, err);
	}
	return 0;
}

static int add_all(struct scan *scan, struct error *err)
{
	const struct git_reach *const reach = scan->reach;
	if (path_within_any(reach->task_dir, &reach->shown) &&
	    (add_own(scan, err) < 0 || add_nested(scan, err) < 0))
		return -1;
	VECTOR_EACH(dir, &reach->write_grants)
		if (!path_within(reach->task_dir, *dir) &&
		    add_repository(scan, *dir, false, err) < 0)
			return -1;
	return add_enclosing(scan, err);
}

int git_scan(struct pool *pool, struct git_summary *git, struct error *err)
{
	const struct git_reach *const reach = &git->reach;
	struct scan scan = { .pool = pool, .reach = reach, .out = git };
	const char *const dir = reach->task_dir;
	if (path_within_any(dir, &reach->writable) &&
	    (text_ends(dir, "/.git") || strstr(dir, "/.git/") ||
	     (gitfile_is_git_dir(pool, dir) && !gitfile_git_dir(pool, dir))))
		return error_set(
			err, 0,
			"the task dir %s is git data, which is never writable from a jail; "
			"use --task read",
			dir);
	for (const char *above = dir; (above = git_enclosing_work_tree(pool, above));)
		VECTOR_PUSH(pool, &git->enclosing, above);
	scan_read_user_config(&scan);
	if (add_all(&scan, err) < 0)
		return error_prefix(err, "git");
	if (git->repos.count)
		scan_seal_config_files(&scan, &scan.user);
	scan_note_relative_programs(&scan);
	scan_pass_on_user_config(&scan);
	return 0;
}
