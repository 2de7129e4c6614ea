#include "jail/git.h"

#include <errno.h>
#include <stdlib.h>

#include "base/cleanup.h"
#include "base/home.h"
#include "base/text.h"
#include "jail/gitfiles.h"

enum {
	MAX_GIT_DIRS = 1000
};

/* A git dir, or a folder on the way to one, inside the stand-in. */
struct subdir {
	const char *name;      /* relative to the stand-in, ending in a slash unless empty */
	const char *work_tree; /* or NULL if its config has to say */
	struct git_config config;
};

struct repository {
	struct git_reader reader;
	struct git_config global;
	struct error global_error; /* empty text if there is none */
	const char *work_tree;
	struct guard stand_in;
	struct subdirs VECTOR(struct subdir) subdirs;
	struct git_dirs dirs;
};

static void add_part(struct repository *repo, enum entry_kind kind, const char *name,
		     const char *source, mode_t type)
{
	VECTOR_PUSH(repo->reader.pool, &repo->stand_in.parts,
		    (struct entry){
			    .kind = kind, .target = name, .source = source, .info.st_mode = type });
}

/* A list of what to show, not of what to hide: people keep credential files in .git too. */
static bool is_shown(const struct git_name *item)
{
	if (item->type == S_IFDIR)
		return text_has_word("objects refs info hooks lfs reftable rebase-merge "
				     "rebase-apply sequencer",
				     item->name);
	return item->type == S_IFREG &&
	       (text_has_word("HEAD index packed-refs shallow commondir gitdir", item->name) ||
		(text_ends(item->name, "_HEAD") && !text_equal(item->name, "FETCH_HEAD")) ||
		text_starts(item->name, "sharedindex."));
}

static const char *host_path(const struct repository *repo, const char *subdir, const char *name)
{
	return pool_printf(repo->reader.pool, "%s/%s%s", repo->stand_in.path, subdir, name);
}

/* The folder that a git dir's config says it belongs to, or NULL. */
static const char *configured_work_tree(struct git_reader *reader, const struct git_config *config,
					const char *git_dir)
{
	const char *found = NULL;
	VECTOR_EACH(setting, &config->own) {
		struct resolved resolved;
		struct error missing;
		if (gitconfig_is(setting, "core", "worktree") &&
		    view_resolve(reader->pool, reader->view,
				 path_join(reader->pool, git_dir, setting->value), &resolved,
				 &missing) == 0)
			found = resolved.path;
	}
	return found;
}

static int add_config(struct repository *repo, struct subdir *dir, const char *name,
		      struct error *err)
{
	struct pool *const pool = repo->reader.pool;
	const struct view *const view = repo->reader.view;
	const char *const path = host_path(repo, dir->name, name);
	dir->config.own = (struct git_settings){ 0 };
	VECTOR_PUSH(pool, &dir->config.included, path);
	if (gitfiles_read_config(&repo->reader, path, &dir->config, err) < 0)
		return -1;

	const char *const work_tree =
		configured_work_tree(&repo->reader, &dir->config, host_path(repo, dir->name, ""));
	if (!dir->work_tree)
		dir->work_tree = work_tree;
	struct git_settings shown = gitconfig_public(pool, &dir->config.own);
	VECTOR_EACH(setting, &shown)
		if (gitconfig_is(setting, "core", "worktree") && work_tree &&
		    path_within(work_tree, view->task_source))
			setting->value =
				path_rebase(pool, work_tree, view->task_source, view->task_target);
	add_part(repo, ENTRY_FILE, pool_printf(pool, "%s%s", dir->name, name),
		 gitconfig_format(pool, &shown), S_IFREG);
	return 0;
}

/* A work tree's .git file says where its hooks and config come from. */
static void protect_git_file(struct git_reader *reader, const char *work_tree)
{
	struct resolved file;
	struct error missing;
	if (view_resolve(reader->pool, reader->view, path_join(reader->pool, work_tree, ".git"),
			 &file, &missing) == 0 &&
	    S_ISREG(file.info.st_mode))
		view_guard(reader->pool, reader->view, &file, GUARD_PROTECT);
}

/* Queues the git dirs of submodules, and of the linked worktrees that the jail can see. */
static int queue_subdirs(struct repository *repo, const struct subdir *dir, const char *folder,
			 struct error *err)
{
	struct pool *const pool = repo->reader.pool;
	const char *const prefix = pool_printf(pool, "%s%s", dir->name, folder);
	struct git_names names = { 0 };
	if (gitfiles_list(pool, host_path(repo, prefix, ""), &names, err) < 0)
		return -1;
	VECTOR_EACH(item, &names) {
		struct subdir next = { .name = pool_printf(pool, "%s%s/", prefix, item->name) };
		if (item->type != S_IFDIR)
			continue;
		if (text_equal(folder, "worktrees/")) {
			struct resolved file;
			const char *named;
			if (!gitfiles_follow(&repo->reader, host_path(repo, next.name, "gitdir"),
					     "", &named, &file) ||
			    !path_within(file.path, repo->work_tree))
				continue;
			next.work_tree = path_parent(pool, file.path);
			VECTOR_EACH(path, &dir->config.hook_paths)
				VECTOR_PUSH(pool, &next.config.hook_paths, *path);
		}
		if (repo->subdirs.count == MAX_GIT_DIRS)
			return error_set(err, 0, "%s has more than %d submodules and worktrees",
					 repo->stand_in.path, MAX_GIT_DIRS);
		VECTOR_PUSH(pool, &repo->subdirs, next);
	}
	return 0;
}

static int seal_work_tree(struct repository *repo, const struct subdir *dir, struct error *err)
{
	struct git_reader *const reader = &repo->reader;
	/* With no work tree, git looks for a relative hook folder in the git dir. */
	const char *const base = dir->work_tree ? dir->work_tree : host_path(repo, dir->name, "");
	if (dir->work_tree)
		protect_git_file(reader, dir->work_tree);
	if (gitfiles_seal_hooks(reader, host_path(repo, dir->name, "hooks"), err) < 0 ||
	    gitfiles_seal(reader, &dir->config, base, err) < 0)
		return -1;
	return gitfiles_seal(reader, &repo->global, base, err);
}

static int add_git_dir(struct repository *repo, struct subdir dir, struct error *err)
{
	struct pool *const pool = repo->reader.pool;
	struct git_names names = { 0 };
	if (gitfiles_list(pool, host_path(repo, dir.name, ""), &names, err) < 0)
		return -1;

	/* A submodule's name may have slashes, so a folder under modules/ may only hold others. */
	bool is_git_dir = !dir.name[0];
	VECTOR_EACH(item, &names)
		is_git_dir |= text_equal(item->name, "HEAD") && item->type != S_IFDIR;
	if (!is_git_dir)
		return queue_subdirs(repo, &dir, "", err);

	VECTOR_EACH(item, &names) {
		if (is_shown(item))
			add_part(repo, ENTRY_HOST, pool_printf(pool, "%s%s", dir.name, item->name),
				 NULL, item->type);
		else if (text_has_word("config config.worktree", item->name) &&
			 add_config(repo, &dir, item->name, err) < 0)
			return -1;
		/* The other logs record each pull's arguments, password and all. */
		if (item->type == S_IFDIR && text_equal(item->name, "logs"))
			add_part(repo, ENTRY_HOST, pool_printf(pool, "%slogs/refs/stash", dir.name),
				 NULL, S_IFREG);
		/* It is not shown, but git on the host follows it. */
		if (item->type == S_IFLNK)
			VECTOR_PUSH(pool, &dir.config.included,
				    host_path(repo, dir.name, item->name));
	}
	VECTOR_EACH(item, &names)
		if (item->type == S_IFDIR && text_has_word("modules worktrees", item->name) &&
		    queue_subdirs(repo, &dir, pool_printf(pool, "%s/", item->name), err) < 0)
			return -1;
	VECTOR_PUSH(pool, &repo->dirs, (struct git_dir){ dir.name, dir.work_tree });
	return seal_work_tree(repo, &dir, err);
}

static int add_stand_in(struct repository *repo, const struct resolved *git_dir,
			const char *work_tree, struct error *err)
{
	struct pool *const pool = repo->reader.pool;
	struct view *const view = repo->reader.view;
	VECTOR_EACH(entry, &view->entries)
		if (entry->kind == ENTRY_HOST && entry->writable &&
		    path_within(entry->source, git_dir->path))
			return error_set(
				err, 0,
				"%s is git data, which is never writable from a jail; drop "
				"that grant",
				entry->source);

	repo->stand_in = (struct guard){ .kind = GUARD_REPLACE,
					 .path = git_dir->path,
					 .info = git_dir->info };
	repo->subdirs = (struct subdirs){ 0 };
	VECTOR_PUSH(pool, &repo->subdirs, (struct subdir){ .name = "", .work_tree = work_tree });
	for (size_t i = 0; i < repo->subdirs.count; i++)
		if (add_git_dir(repo, repo->subdirs.items[i], err) < 0)
			return -1;
	VECTOR_PUSH(pool, &view->guards, repo->stand_in);
	return 0;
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
	const char *const work_tree = configured_work_tree(&repo->reader, &config, git_dir->path);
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
	if (add_stand_in(repo, &common, is_linked ? NULL : repo->work_tree, err) < 0)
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
	return add_stand_in(repo, &dot_git, work_tree, err) < 0 ? -1 : 1;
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
		if (!paths[i] || paths[i][0] != '/' ||
		    (access(paths[i], F_OK) < 0 && path_is_unusable(errno)))
			continue;
		VECTOR_PUSH(pool, &repo->global.included, paths[i]);
		if (gitfiles_read_config(&repo->reader, paths[i], &repo->global, &err) < 0 &&
		    err.code != EACCES)
			repo->global_error = err;
	}
}

int git_add(struct pool *pool, struct view *view, struct git_summary *summary, struct error *err)
{
	struct repository repo = { .reader = { pool, view, 0 } };
	read_global_config(&repo);
	if (repo.global.author.count)
		summary->author_config = gitconfig_format(pool, &repo.global.author);

	const char *dir = view->task_source;
	if (view_grants(view, dir, true) && (text_ends(dir, "/.git") || strstr(dir, "/.git/")))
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
	}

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
