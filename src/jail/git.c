#include "jail/git.h"

#include <errno.h>
#include <stdlib.h>

#include "base/cleanup.h"
#include "base/home.h"
#include "base/text.h"
#include "git/read.h"
#include "git/walk.h"
#include "jail/gitdir.h"

enum {
	MAX_NESTED = 1000
};

/* With a "commondir" file, the settings and hooks of another git dir count for this one. */
static int add_git_dir(struct repository *repo, const struct resolved *git_dir,
		       const char *work_tree, struct error *err)
{
	struct pool *const pool = repo->reader.pool;
	const char *const file = path_join(pool, git_dir->path, "commondir"), *named = NULL;
	struct resolved common;
	const bool has_common = access(file, F_OK) == 0 &&
				gitfiles_follow(&repo->reader, file, "", &named, &common) &&
				gitread_is_git_dir(pool, common.path);
	if (named)
		view_seal(
			pool, repo->reader.view, named,
			pool_printf(pool,
				    "%s names the missing git dir %s, which the jail could create; "
				    "remove the file",
				    file, named));
	if (has_common && gitdir_add_stand_in(repo, &common, work_tree, err) < 0)
		return -1;
	return gitdir_add_stand_in(repo, git_dir, work_tree, err);
}

/*
 * The folder to show for a git dir that a .git file names, if that dir names the work tree in turn.
 * A jail can write a .git file, so without that it could ask for any repository on the host.
 */
static bool find_common_dir(struct repository *repo, const struct resolved *git_dir,
			    struct resolved *common)
{
	struct pool *const pool = repo->reader.pool;
	const char *const holder = path_parent(pool, git_dir->path);
	struct git_config config = { 0 };
	struct resolved back;
	struct error unusable;
	const char *named;
	if (gitfiles_follow(&repo->reader, path_join(pool, git_dir->path, "commondir"), "", &named,
			    common))
		return text_equal(holder, path_join(pool, common->path, "worktrees")) &&
		       !path_within(repo->work_tree, holder) &&
		       gitfiles_follow(&repo->reader, path_join(pool, git_dir->path, "gitdir"), "",
				       &named, &back) &&
		       text_equal(back.path, path_join(pool, repo->work_tree, ".git"));

	*common = *git_dir;
	if (gitfiles_read_config(&repo->reader, path_join(pool, git_dir->path, "config"), &config,
				 &unusable) < 0)
		return false;
	const char *const work_tree = gitdir_work_tree(&repo->reader, &config, git_dir->path);
	return work_tree && text_equal(work_tree, repo->work_tree) &&
	       !path_within(work_tree, git_dir->path);
}

/* Returns 1 if the jail can read the repository that the file names, else 0. */
static int add_git_file(struct repository *repo, const struct resolved *file, bool may_show,
			struct error *err)
{
	struct pool *const pool = repo->reader.pool;
	struct view *const view = repo->reader.view;
	struct resolved git_dir, common;
	const char *named;
	view_guard(pool, view, file, GUARD_PROTECT);
	const bool is_there =
		gitfiles_follow(&repo->reader, file->path, "gitdir: ", &named, &git_dir) &&
		S_ISDIR(git_dir.info.st_mode);
	if (named)
		view_seal(
			pool, view, named,
			pool_printf(pool,
				    "%s names the missing git dir %s, which the jail could create; "
				    "remove the file",
				    file->path, named));
	if (!is_there)
		return 0;

	const bool points_back = find_common_dir(repo, &git_dir, &common);
	if (!points_back &&
	    (path_within(repo->work_tree, git_dir.path) ||
	     (access(path_join(pool, git_dir.path, "HEAD"), F_OK) < 0 && path_is_unusable(errno))))
		return 0;
	/* Even a git dir that is not shown names hooks in the work tree. */
	if (!points_back)
		common = git_dir;
	const bool is_linked = !text_equal(common.path, git_dir.path);
	if (add_git_dir(repo, &common, is_linked ? NULL : repo->work_tree, err) < 0)
		return -1;
	if (!points_back || !may_show)
		return 0;

	const char *shown = git_dir.path;
	if (path_within(common.path, view->task_source)) {
		shown = path_rebase(pool, shown, view->task_source, view->task_target);
	} else {
		common.links.count = 0;
		view_add_host(pool, view, &common,
			      (struct entry){ .kind = ENTRY_HOST,
					      .rank = RANK_READ_GRANT,
					      .as_owner = true });
	}
	VECTOR_PUSH(pool, &view->guards,
		    (struct guard){ .kind = GUARD_REPLACE,
				    .path = file->path,
				    .info = file->info,
				    .text = pool_printf(pool, "gitdir: %s\n", shown) });
	return 1;
}

/* Returns 1 if the jail can read a repository in `work_tree`, else 0. */
static int add_repository(struct repository *repo, const char *work_tree, bool may_show,
			  struct error *err)
{
	struct resolved dot_git = { .path = path_join(repo->reader.pool, work_tree, ".git") };
	if (lstat(dot_git.path, &dot_git.info) < 0)
		return errno == ENOENT ? 0 : error_set(err, errno, "cannot use %s", dot_git.path);
	if (repo->global_error.text[0]) {
		*err = repo->global_error;
		return -1;
	}
	repo->work_tree = work_tree;
	if (S_ISREG(dot_git.info.st_mode))
		return add_git_file(repo, &dot_git, may_show, err);
	if (!S_ISDIR(dot_git.info.st_mode))
		return error_set(
			err, 0,
			"%s is a %s, which cannot be kept read-only; make it a folder, or a "
			"file with a \"gitdir:\" line",
			dot_git.path, S_ISLNK(dot_git.info.st_mode) ? "symlink" : "special file");
	return add_git_dir(repo, &dot_git, work_tree, err) < 0 ? -1 : 1;
}

/* A broken file matters only where there is a repository to protect. */
static void read_global_config(struct repository *repo)
{
	struct pool *const pool = repo->reader.pool;
	const char *const chosen = getenv("GIT_CONFIG_GLOBAL");
	const char *const config_dir = home_xdg_dir(pool, "XDG_CONFIG_HOME", ".config");
	const char *const home = home_dir(pool);
	const char *const paths[] = {
		"/etc/gitconfig",
		!chosen && config_dir ? path_join(pool, config_dir, "git/config") : NULL,
		!chosen && home ? path_join(pool, home, ".gitconfig") : chosen,
	};
	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		struct error err;
		if (!paths[i] || paths[i][0] != '/')
			continue;
		VECTOR_PUSH(pool, &repo->global.included, paths[i]);
		if (access(paths[i], F_OK) < 0 && path_is_unusable(errno))
			continue;
		if (gitfiles_read_config(&repo->reader, paths[i], &repo->global, &err) < 0 &&
		    err.code != EACCES)
			repo->global_error = err;
	}
}

/* Those with no git dir under .git/modules: "git status" on the host looks into each. */
static int add_other_submodules(struct repository *repo, const char *work_tree, bool reaches_host,
				struct error *err)
{
	struct pool *const pool = repo->reader.pool;
	struct view *const view = repo->reader.view;
	const struct git_dirs known = repo->dirs;
	struct git_config list = { 0 };
	struct resolved found;
	struct error unusable;
	if (view_resolve(pool, view, path_join(pool, work_tree, ".gitmodules"), &found, &unusable) <
		    0 ||
	    gitfiles_read_config(&repo->reader, found.path, &list, &unusable) < 0)
		return 0;
	if (reaches_host)
		view_guard(pool, view, &found, GUARD_PROTECT);
	VECTOR_EACH(setting, &list.own) {
		if (!text_equal(setting->key, "path") ||
		    view_resolve(pool, view, path_join(pool, work_tree, setting->value), &found,
				 &unusable) < 0 ||
		    found.links.count || !S_ISDIR(found.info.st_mode) ||
		    path_within(work_tree, found.path) || !path_within(found.path, work_tree))
			continue;
		bool is_known = false;
		VECTOR_EACH(dir, &known)
			is_known |= dir->work_tree && text_equal(dir->work_tree, found.path);
		if (access(path_join(pool, found.path, ".git"), F_OK) < 0) {
			if (reaches_host)
				view_guard(pool, view, &found, GUARD_PROTECT);
		} else if (!is_known && add_repository(repo, found.path, false, err) < 0) {
			return -1;
		}
	}
	return 0;
}

static int add_nested_dot_git(struct repository *repo, const char *folder, struct error *err)
{
	struct pool *const pool = repo->reader.pool;
	const char *const dot_git = path_join(pool, folder, ".git"), *named;
	struct resolved found;
	struct stat info;
	VECTOR_EACH(dir, &repo->dirs)
		if (dir->work_tree && text_equal(dir->work_tree, folder))
			return 0;
	if (lstat(dot_git, &info) < 0)
		return path_is_unusable(errno) ? 0
					       : error_set(err, errno, "cannot use %s", dot_git);
	const bool is_readable = access(dot_git, R_OK) == 0;
	if (is_readable && S_ISDIR(info.st_mode))
		return add_repository(repo, folder, false, err);
	/* Git enters nothing by a file that names no git dir. Caches have an empty one. */
	if (is_readable && S_ISREG(info.st_mode))
		return gitread_pointer(pool, dot_git, "gitdir: ", &named, err) == 0 && !named
			       ? 0
			       : add_repository(repo, folder, false, err);

	view_seal(pool, repo->reader.view, dot_git,
		  pool_printf(pool,
			      "%s leads to a missing git dir, which the jail could create; "
			      "remove it",
			      dot_git));
	const char *const git_dir = is_readable ? gitread_git_dir(pool, folder) : NULL;
	if (!git_dir || !gitread_is_git_dir(pool, git_dir))
		return 0;
	repo->work_tree = folder;
	return path_resolve(pool, git_dir, &found, err) < 0
		       ? -1
		       : add_git_dir(repo, &found, folder, err);
}

static int add_bare(struct repository *repo, const char *folder, struct error *err)
{
	struct resolved found;
	if (!gitread_is_git_dir(repo->reader.pool, folder))
		return 0;
	repo->work_tree = folder;
	return path_resolve(repo->reader.pool, folder, &found, err) < 0
		       ? -1
		       : add_git_dir(repo, &found, NULL, err);
}

static bool is_hidden(const struct view *view, const char *path)
{
	VECTOR_EACH(guard, &view->guards)
		if (guard->kind == GUARD_HIDE && path_within(path, guard->path))
			return true;
	return false;
}

static bool is_made_by_box(struct pool *pool, const struct strings *marks, const char *folder)
{
	const char *const mark = marks->count ? gitfacts_mark(pool, folder) : "";
	VECTOR_EACH(known, marks)
		if (text_equal(*known, mark))
			return true;
	return false;
}

/* The repositories below the top that git on the host would enter. */
static int add_nested(struct repository *repo, const struct policy *policy, struct strings *weaker,
		      struct error *err)
{
	struct pool *const pool = repo->reader.pool;
	AUTO_WALK struct git_walk walk = { .pool = pool, .top = repo->reader.view->task_source };
	struct strings marks = { 0 };
	if (gitwalk_start(&walk, err) < 0 ||
	    (policy->box_dir && gitfacts_load_marks(pool, policy->box_dir, &marks, err) < 0))
		return -1;
	for (size_t i = 0; i < walk.folders.count; i++) {
		const char *const folder = walk.folders.items[i];
		const bool is_top = text_equal(folder, walk.top);
		if (walk.folders.count > MAX_NESTED)
			return error_set(err, 0,
					 "%s holds more than %d repositories to keep read-only; "
					 "run in the one that the job needs",
					 walk.top, MAX_NESTED);
		if (!is_top &&
		    (is_hidden(repo->reader.view, folder) || is_made_by_box(pool, &marks, folder)))
			continue;
		repo->reader.files_read = 0;
		if ((!is_top && (add_nested_dot_git(repo, folder, err) < 0 ||
				 add_bare(repo, folder, err) < 0)) ||
		    gitwalk_enter(&walk, folder, err) < 0)
			return -1;
	}
	if (policy->fs.task.value >= TASK_REVIEW)
		VECTOR_EACH(git_dir, &walk.unread)
			VECTOR_PUSH(
				pool, weaker,
				pool_printf(pool,
					    "%s/index is not a valid index, so repositories that "
					    "only it names are not kept read-only",
					    *git_dir));
	return 0;
}

static int add_granted_repositories(struct repository *repo, struct error *err)
{
	const struct view *const view = repo->reader.view;
	for (size_t i = 0; i < view->entries.count; i++) {
		const struct entry entry = view->entries.items[i];
		if (entry.rank == RANK_WRITE_GRANT && S_ISDIR(entry.info.st_mode) &&
		    !path_within(view->task_source, entry.source) &&
		    add_repository(repo, entry.source, false, err) < 0)
			return -1;
	}
	return 0;
}

int git_add(struct pool *pool, const struct policy *policy, struct view *view,
	    struct git_summary *summary, struct error *err)
{
	struct repository repo = { .reader = { .pool = pool, .view = view } };
	read_global_config(&repo);
	summary->settings = repo.global.all;
	if (repo.global.author.count)
		summary->author_config = gitconfig_format(pool, &repo.global.author);

	VECTOR_EACH(path, &repo.global.hook_paths)
		if (!strchr("/~", **path))
			VECTOR_PUSH(pool, &summary->programs, *path);

	const char *dir = view->task_source;
	if (view_grants(view, dir, true) &&
	    (text_ends(dir, "/.git") || strstr(dir, "/.git/") ||
	     (gitread_is_git_dir(pool, dir) && !gitread_git_dir(pool, dir))))
		return error_set(
			err, 0,
			"the task dir %s is git data, which is never writable from a jail; "
			"use --task read",
			dir);
	if (view_grants(view, dir, false)) {
		const size_t policy_guards = view->guards.count;
		const int shown = add_repository(&repo, dir, view->shows_task, err);
		if (shown < 0)
			return error_prefix(err, "git");
		summary->is_shown = shown && view->shows_task;
		summary->layout = (struct git_layout){ repo.stand_in.path, repo.stand_in.parts,
						       repo.dirs, policy_guards };
		if (shown &&
		    add_other_submodules(&repo, dir, policy->fs.task.value == TASK_WRITE, err) < 0)
			return error_prefix(err, "git");
		if (add_nested(&repo, policy, &summary->weaker, err) < 0)
			return error_prefix(err, "git");
	}
	if (add_granted_repositories(&repo, err) < 0)
		return error_prefix(err, "git");

	/* An enclosing repository may keep its hooks in the task dir. One that git cannot use is no
	 * risk. */
	while (dir[1]) {
		dir = path_parent(pool, dir);
		const bool is_shown = view_grants(view, path_join(pool, dir, ".git"), false);
		if (add_repository(&repo, dir, false, err) >= 0)
			continue;
		if (is_shown)
			return error_prefix(err, "git");
		view_note_failure(pool, view, err);
	}
	return 0;
}

struct git_facts git_gather_facts(struct pool *pool, const struct policy *policy,
				  const struct view *view, const struct git_summary *summary)
{
	struct git_facts facts = { .box_dir = policy->box_dir, .programs = summary->programs };
	VECTOR_EACH(entry, &view->entries) {
		if (entry->kind != ENTRY_HOST || entry->is_own)
			continue;
		const bool writes_host = entry->writable && !entry->is_layered;
		VECTOR_PUSH(pool, writes_host ? &facts.writable : &facts.read_only, entry->source);
		if (writes_host && path_within(entry->source, view->task_source))
			facts.task_dir = view->task_source;
	}
	VECTOR_EACH(guard, &view->guards)
		if (guard->kind != GUARD_WATCH)
			VECTOR_PUSH(pool, &facts.read_only, guard->path);
	return facts;
}
