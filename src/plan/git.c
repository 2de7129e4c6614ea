/*
 * Puts what git_scan() finds into the view. In a box, its private git dir (git/job.h) appears in
 * place of the host's, and borrows the host's objects through read-only mounts. The guards of the
 * host's git data all stay.
 */
#include "base/cleanup.h"
#include "base/text.h"
#include "git/files.h"
#include "git/job.h"
#include "plan/parts.h"

/* Where a folder is mounted until the guard that shows it moves it into its place. */
#define STAGING VIEW_OWN_DIR "/box-git"

static struct git_reach find_reach(const struct view *view)
{
	struct pool *const pool = view->pool;
	struct git_reach reach = { .policy = view->policy,
				   .task_dir = view->task_source,
				   .task_target = view->task_target,
				   .files_dir = VIEW_OWN_DIR "/git",
				   .shows_task = view->shows_task };
	VECTOR_EACH(entry, &view->entries) {
		if (entry->kind != ENTRY_HOST)
			continue;
		VECTOR_PUSH(pool, &reach.shown, entry->source);
		if (entry->writable)
			VECTOR_PUSH(pool, &reach.writable, entry->source);
		if (entry->rank == RANK_WRITE_GRANT && S_ISDIR(entry->info.st_mode))
			VECTOR_PUSH(pool, &reach.write_grants, entry->source);
	}
	VECTOR_EACH(guard, &view->guards) {
		if (guard->kind == GUARD_HIDE)
			VECTOR_PUSH(pool, &reach.hidden, guard->path);
		if (guard->kind == GUARD_PROTECT)
			VECTOR_PUSH(pool, &reach.protected, guard->path);
	}
	return reach;
}

static void add_repo(struct view *view, const struct git_repo *repo)
{
	struct guard *const guard = view_replace(view, &repo->dir);
	VECTOR_EACH(part, &repo->parts)
		VECTOR_PUSH(view->pool, &guard->parts,
			    (struct mount){ .kind = part->source ? MOUNT_BIND : MOUNT_FILE,
					    .target = part->name,
					    .content = part->content,
					    .mtime = part->time,
					    .is_dir = S_ISDIR(part->type) });
}

static void add_rule(struct view *view, const struct git_rule *rule)
{
	const struct resolved *const file = &rule->file;
	switch (rule->kind) {
	case GIT_SHOW:
		view_add_host(view, file,
			      (struct entry){ ENTRY_HOST, RANK_READ_GRANT, .as_owner = true });
		break;
	case GIT_PROTECT:
	case GIT_HIDE:
		view_guard(view, file, rule->kind == GIT_HIDE ? GUARD_HIDE : GUARD_PROTECT);
		break;
	case GIT_REPLACE:
		view_replace(view, file)->text = rule->text;
		break;
	case GIT_CREATE:
		view_make(view, ENTRY_FILE, file->path, rule->text);
		break;
	case GIT_SEAL:
		view_seal(view, file->path, rule->text);
		break;
	case GIT_REFUSE:
		VECTOR_PUSH(view->pool, &view->absences,
			    (struct absence){ file->path, rule->text });
		break;
	}
}

int git_add(struct view *view, struct git_summary *git, struct error *err)
{
	*git = (struct git_summary){ .reach = find_reach(view) };
	if (git_scan(view->pool, git, err) < 0)
		return -1;
	if (!view->failure)
		view->failure = git->failure;
	VECTOR_EACH(rule, &git->rules)
		add_rule(view, rule);
	VECTOR_EACH(repo, &git->repos)
		add_repo(view, repo);
	return 0;
}

static int add_folder(struct view *view, const char *source, const char *target, bool writable,
		      struct error *err)
{
	struct entry entry = { .kind = ENTRY_HOST,
			       .rank = writable ? RANK_WRITE_GRANT : RANK_READ_GRANT,
			       .source = source,
			       .target = target,
			       .writable = writable,
			       .as_owner = true,
			       .is_own = true };
	if (lstat(source, &entry.info) < 0)
		return error_set(err, errno, "cannot use %s", source);
	if (!S_ISDIR(entry.info.st_mode))
		return error_set(err, 0, "%s is not a folder", source);
	view_add(view, entry);
	return 0;
}

/* Makes the .git file of a submodule or inner worktree name its git dir as the jail sees it. */
static void redirect_git_file(struct view *view, const struct git_summary *git,
			      const struct git_dir *dir)
{
	struct pool *const pool = view->pool;
	struct resolved file;
	if (!dir->work_tree || !path_within(dir->work_tree, view->task_source) ||
	    text_equal(dir->work_tree, view->task_source) ||
	    path_resolve(pool, path_join(pool, dir->work_tree, ".git"), &file, ERROR_IGNORED) < 0 ||
	    file.links.count || !S_ISREG(file.info.st_mode))
		return;
	const char *const named = gitfile_git_dir(pool, dir->work_tree);
	if (named &&
	    text_equal(path_join(pool, named, ""), path_join(pool, git->common_dir, dir->name)))
		view_replace(view, &file)->text =
			pool_printf(pool, "gitdir: %s\n", git_path_in_jail(pool, git, named));
}

/* core.hooksPath must not show the jail just any folder, so the folder must hold a hook. */
static bool has_hooks(struct pool *pool, const char *dir)
{
	const char *const *name =
		WORDS("pre-commit", "prepare-commit-msg", "commit-msg", "post-commit",
		      "post-checkout", "post-merge", "pre-rebase", "pre-merge-commit", "pre-push");
	for (; *name; name++)
		if (access(path_join(pool, dir, *name), X_OK) == 0)
			return true;
	return false;
}

static int add_hooks(struct view *view, const struct git_summary *git, struct error *err)
{
	struct pool *const pool = view->pool;
	const struct policy *const policy = view->policy;
	const char *const dir = gitjob_hooks_dir(pool, git);
	const struct strings folders = gitjob_hook_folders(pool, git);
	/* Husky's hooks start the scripts in the folder above, and skip one that is missing. */
	const char *const shown = text_ends(dir, "/.husky/_") ? path_parent(pool, dir) : dir;
	if (!view_grants(view, shown, false) && !path_within(view->task_source, shown) &&
	    !path_within(view->home, shown) && !path_within_any(shown, &git->reach.hidden) &&
	    has_hooks(pool, dir) && add_folder(view, shown, shown, false, err) < 0)
		return -1;

	/* With fs.task = temp no copy is needed, since all changes are dropped. */
	for (size_t i = 0; policy->fs.task.value != TASK_TEMP && i < folders.count; i++) {
		const char *const copy = path_join(pool, policy->box_dir,
						   gitjob_hook_copy(pool, git, folders.items[i]));
		struct guard guard = { .kind = GUARD_REPLACE,
				       .path = folders.items[i],
				       .moved_from = pool_printf(pool, STAGING "-hooks-%zu", i) };
		if (access(copy, F_OK) < 0 || lstat(guard.path, &guard.info) < 0)
			continue;
		if (add_folder(view, copy, guard.moved_from, policy->fs.task.value > TASK_TEMP,
			       err) < 0)
			return -1;
		VECTOR_PUSH(pool, &view->guards, guard);
	}
	return 0;
}

int git_add_private(struct view *view, struct git_summary *git, struct error *err)
{
	const struct policy *const policy = view->policy;
	if (policy->work_dir)
		return add_folder(view, policy->work_dir, GITJOB_FOLDER, policy->writes_work_dir,
				  err);
	if (!policy->box_dir || !git->is_shown ||
	    path_within_any(git->common_dir, &git->reach.hidden))
		return 0;
	const char *const own = path_join(view->pool, policy->box_dir, GITJOB_DIR);
	if (lstat(own, &(struct stat){ 0 }) < 0 && errno == ENOENT)
		return 0;

	git->is_private = policy->fs.task.value >= TASK_TEMP &&
			  !path_within_any(git->common_dir, &git->reach.protected);
	if (add_folder(view, own, STAGING, git->is_private, err) < 0 ||
	    add_hooks(view, git, err) < 0)
		return error_prefix(err, "git");
	VECTOR_EACH(part, &git->parts)
		if (gitjob_borrows(part) && !path_within_any(part->source, &git->reach.hidden) &&
		    add_folder(view, part->source,
			       path_join(view->pool, GITJOB_BORROWED, part->name), false, err) < 0)
			return error_prefix(err, "git");
	VECTOR_EACH(guard, &view->guards)
		if (guard->kind == GUARD_REPLACE && text_equal(guard->path, git->common_dir))
			guard->moved_from = STAGING;
	VECTOR_EACH(dir, &git->dirs)
		redirect_git_file(view, git, dir);
	return 0;
}
