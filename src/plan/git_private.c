#include "plan/git_private.h"

#include <errno.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "git/files.h"
#include "git/job.h"

/* Where a folder is mounted until the guard that shows it moves it into its place. */
#define STAGING VIEW_OWN_DIR "/box-git"

static int add_folder(struct pool *pool, struct view *view, const char *source, const char *target,
		      bool writable, struct error *err)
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
	view_add(pool, view, entry);
	return 0;
}

/* Makes the .git file of a submodule or inner worktree name its git dir as the jail sees it. */
static void redirect_git_file(struct pool *pool, struct view *view, const struct git_summary *git,
			      const struct git_dir *dir)
{
	struct resolved file;
	struct error missing;
	const char *named;
	if (!dir->work_tree || !path_within(dir->work_tree, view->task_source) ||
	    text_equal(dir->work_tree, view->task_source) ||
	    path_resolve(pool, path_join(pool, dir->work_tree, ".git"), &file, &missing) < 0 ||
	    file.links.count || !S_ISREG(file.info.st_mode) ||
	    !(named = gitfile_git_dir(pool, dir->work_tree)) ||
	    !text_equal(pool_printf(pool, "%s/", named),
			path_join(pool, git->common_dir, dir->name)))
		return;
	VECTOR_PUSH(pool, &view->guards,
		    (struct guard){ .kind = GUARD_REPLACE,
				    .path = file.path,
				    .info = file.info,
				    .text = pool_printf(pool, "gitdir: %s\n",
							git_path_in_jail(pool, git, named)) });
}

static int borrow_objects(struct pool *pool, struct view *view, const struct git_summary *git,
			  struct error *err)
{
	VECTOR_EACH(part, &git->parts)
		if (gitjob_borrows(part) && !path_within_any(part->source, &git->reach.hidden) &&
		    add_folder(pool, view, part->source,
			       path_join(pool, GITJOB_BORROWED, part->name), false, err) < 0)
			return -1;
	return 0;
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

static int add_hooks(struct pool *pool, const struct policy *policy, struct view *view,
		     const struct git_summary *git, struct error *err)
{
	const char *const dir = gitjob_hooks_dir(pool, git);
	const struct strings folders = gitjob_hook_folders(pool, git);
	/* Husky's hooks start the scripts in the folder above, and skip one that is missing. */
	const char *const shown = text_ends(dir, "/.husky/_") ? path_parent(pool, dir) : dir;
	if (!view_grants(view, shown, false) && !path_within(view->task_source, shown) &&
	    !path_within(view->home, shown) && !path_within_any(shown, &git->reach.hidden) &&
	    has_hooks(pool, dir) && add_folder(pool, view, shown, shown, false, err) < 0)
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
		if (add_folder(pool, view, copy, guard.moved_from,
			       policy->fs.task.value > TASK_TEMP, err) < 0)
			return -1;
		VECTOR_PUSH(pool, &view->guards, guard);
	}
	return 0;
}

int git_private_add(struct pool *pool, const struct policy *policy, struct view *view,
		    struct git_summary *git, struct error *err)
{
	if (policy->work_dir)
		return add_folder(pool, view, policy->work_dir, GITJOB_FOLDER,
				  policy->fs.task.value != TASK_NONE, err);
	if (!policy->box_dir || !git->is_shown ||
	    path_within_any(git->common_dir, &git->reach.hidden))
		return 0;
	const char *const own = path_join(pool, policy->box_dir, GITJOB_DIR);
	struct stat info;
	if (lstat(own, &info) < 0 && errno == ENOENT)
		return 0;

	git->is_private = policy->fs.task.value >= TASK_TEMP &&
			  !path_within_any(git->common_dir, &git->reach.protected);
	if (add_folder(pool, view, own, STAGING, git->is_private, err) < 0 ||
	    borrow_objects(pool, view, git, err) < 0 || add_hooks(pool, policy, view, git, err) < 0)
		return error_prefix(err, "git");
	VECTOR_EACH(guard, &view->guards)
		if (guard->kind == GUARD_REPLACE && text_equal(guard->path, git->common_dir))
			guard->moved_from = STAGING;
	VECTOR_EACH(dir, &git->dirs)
		redirect_git_file(pool, view, git, dir);
	return 0;
}
