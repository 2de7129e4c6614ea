#include "jail/gitdir.h"

#include "base/text.h"

enum {
	MAX_GIT_DIRS = 1000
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

const char *gitdir_work_tree(struct git_reader *reader, const struct git_config *config,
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
		gitdir_work_tree(&repo->reader, &dir->config, host_path(repo, dir->name, ""));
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
	if (gitread_folder(pool, host_path(repo, prefix, ""), &names, err) < 0)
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
			    (!path_within(file.path, repo->work_tree) &&
			     !path_within(file.path, repo->reader.view->task_source)))
				continue;
			next.work_tree = path_parent(pool, file.path);
			VECTOR_EACH(path, &dir->config.hook_paths)
				VECTOR_PUSH(pool, &next.config.hook_paths, *path);
			VECTOR_EACH(setting, &dir->config.all)
				VECTOR_PUSH(pool, &next.config.all, *setting);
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
	if (gitread_folder(pool, host_path(repo, dir.name, ""), &names, err) < 0)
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
	struct git_settings settings = { 0 };
	VECTOR_EACH(setting, &repo->global.all)
		VECTOR_PUSH(pool, &settings, *setting);
	VECTOR_EACH(setting, &dir.config.all)
		VECTOR_PUSH(pool, &settings, *setting);
	VECTOR_PUSH(pool, &repo->dirs, (struct git_dir){ dir.name, dir.work_tree, settings });
	return seal_work_tree(repo, &dir, err);
}

int gitdir_add_stand_in(struct repository *repo, const struct resolved *git_dir,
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
	/* A repository and its linked worktree may both be in the task dir. */
	VECTOR_EACH(guard, &view->guards)
		if (guard->kind == GUARD_REPLACE && text_equal(guard->path, git_dir->path))
			return 0;
	VECTOR_PUSH(pool, &view->guards, repo->stand_in);
	return 0;
}
