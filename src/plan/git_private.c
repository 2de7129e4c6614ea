#include "plan/git_private.h"

#include <errno.h>

#include "base/cleanup.h"
#include "base/home.h"
#include "base/text.h"
#include "git/read.h"

/* Only a way in for the mount, which is covered once the guards are in place. */
#define PASSAGE VIEW_OWN_DIR "/box-git"

/* Before a path in git's settings: the setting counts only if the path exists. */
#define OPTIONAL ":(optional)"

const char *gitbox_shown_at(struct pool *pool, const struct view *view, const char *path)
{
	return path_within(path, view->task_source)
		       ? path_rebase(pool, path, view->task_source, view->task_target)
		       : path;
}

bool gitbox_is_guarded(const struct view *view, const struct git_layout *layout, const char *path,
		       enum guard_kind kind)
{
	for (size_t i = 0; i < layout->policy_guards; i++)
		if (view->guards.items[i].kind == kind &&
		    path_within(path, view->guards.items[i].path))
			return true;
	return false;
}

bool gitbox_is_borrowed(const struct entry *part)
{
	return part->kind == ENTRY_HOST && text_equal(path_name(part->target), "objects");
}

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

/* What the .git file of a submodule or inner worktree says may not hold where the jail sees it. */
static void redirect_git_file(struct pool *pool, struct view *view, const struct git_layout *layout,
			      const struct git_dir *dir)
{
	struct resolved file;
	struct error missing;
	const char *named;
	if (!dir->work_tree || !path_within(dir->work_tree, view->task_source) ||
	    text_equal(dir->work_tree, view->task_source) ||
	    path_resolve(pool, path_join(pool, dir->work_tree, ".git"), &file, &missing) < 0 ||
	    file.links.count || !S_ISREG(file.info.st_mode) ||
	    !(named = gitread_git_dir(pool, dir->work_tree)) ||
	    !text_equal(pool_printf(pool, "%s/", named),
			path_join(pool, layout->common_dir, dir->name)))
		return;
	VECTOR_PUSH(pool, &view->guards,
		    (struct guard){ .kind = GUARD_REPLACE,
				    .path = file.path,
				    .info = file.info,
				    .text = pool_printf(pool, "gitdir: %s\n",
							gitbox_shown_at(pool, view, named)) });
}

static int borrow_objects(struct pool *pool, struct view *view, const struct git_layout *layout,
			  struct error *err)
{
	VECTOR_EACH(part, &layout->parts) {
		const char *const source = path_join(pool, layout->common_dir, part->target);
		if (gitbox_is_borrowed(part) &&
		    !gitbox_is_guarded(view, layout, source, GUARD_HIDE) &&
		    add_folder(pool, view, source, path_join(pool, GITBOX_BORROWED, part->target),
			       false, err) < 0)
			return -1;
	}
	return 0;
}

const char *gitbox_hooks_dir(struct pool *pool, const struct git_layout *layout,
			     const struct git_settings *settings, const char *work_tree)
{
	const char *const usual = path_join(pool, layout->common_dir, "hooks");
	const char *path = gitconfig_get(settings, "core", NULL, "hookspath");
	const bool is_optional = path && text_starts(path, OPTIONAL);
	struct resolved found;
	struct error missing;
	path = !path ? usual : is_optional ? path + strlen(OPTIONAL) : path;
	if (text_starts(path, "~/") && home_dir(pool))
		path = path_join(pool, home_dir(pool), path + 2);
	path = path_join(pool, work_tree, path);
	if (path_resolve(pool, path, &found, &missing) == 0)
		return found.path;
	return is_optional ? usual : path;
}

struct strings gitbox_hook_folders(struct pool *pool, const struct view *view,
				   const struct git_layout *layout, const char *hooks_dir)
{
	/* Husky installs into .husky/_ before any setting names it. */
	const char *const paths[] = { path_join(pool, view->task_source, ".husky"), hooks_dir };
	struct strings folders = { 0 };
	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		struct stat info;
		if (path_within(paths[i], view->task_source) &&
		    !text_equal(paths[i], view->task_source) &&
		    !path_within(paths[i], layout->common_dir) &&
		    !(folders.count && path_within(paths[i], folders.items[0])) &&
		    !gitbox_is_guarded(view, layout, paths[i], GUARD_HIDE) &&
		    !gitbox_is_guarded(view, layout, paths[i], GUARD_PROTECT) &&
		    lstat(paths[i], &info) == 0 && S_ISDIR(info.st_mode))
			VECTOR_PUSH(pool, &folders, paths[i]);
	}
	return folders;
}

/* A setting is no grant: it brings a folder into the jail only if that is a folder of hooks. */
static bool has_hooks(struct pool *pool, const char *dir)
{
	static const char *const names[] = { "pre-commit",  "prepare-commit-msg", "commit-msg",
					     "post-commit", "post-checkout",	  "post-merge",
					     "pre-rebase",  "pre-merge-commit",	  "pre-push" };
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (access(path_join(pool, dir, names[i]), X_OK) == 0)
			return true;
	return false;
}

static int add_hooks(struct pool *pool, const struct policy *policy, struct view *view,
		     const struct git_summary *summary, struct error *err)
{
	const struct git_layout *const layout = &summary->layout;
	const char *const dir =
		gitbox_hooks_dir(pool, layout, &summary->settings, layout->work_tree);
	const struct strings folders = gitbox_hook_folders(pool, view, layout, dir);
	/* Husky's hooks start the scripts in the folder above, and pass over one that is missing.
	 */
	const char *const shown = text_ends(dir, "/.husky/_") ? path_parent(pool, dir) : dir;
	if (!view_grants(view, shown, false) && !path_within(view->task_source, shown) &&
	    !path_within(view->home, shown) &&
	    !gitbox_is_guarded(view, layout, shown, GUARD_HIDE) && has_hooks(pool, dir))
		if (add_folder(pool, view, shown, shown, false, err) < 0)
			return -1;

	/* With fs.task = temp the folders are part of what is dropped. */
	for (size_t i = 0; policy->fs.task.value != TASK_TEMP && i < folders.count; i++) {
		const char *const copy =
			path_join(pool, policy->box_dir,
				  gitjob_hook_copy(pool, view->task_source, folders.items[i]));
		struct guard guard = { .kind = GUARD_REPLACE,
				       .path = folders.items[i],
				       .moved_from = pool_printf(pool, PASSAGE "-hooks-%zu", i) };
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
		    struct git_summary *summary, struct error *err)
{
	const struct git_layout *const layout = &summary->layout;
	if (policy->work_dir)
		return add_folder(pool, view, policy->work_dir, GITJOB_FOLDER,
				  policy->fs.task.value != TASK_NONE, err);
	if (!policy->box_dir || !summary->is_shown ||
	    gitbox_is_guarded(view, layout, layout->common_dir, GUARD_HIDE))
		return 0;
	const char *const own = path_join(pool, policy->box_dir, GITJOB_DIR);
	struct stat info;
	if (lstat(own, &info) < 0 && errno == ENOENT)
		return 0;

	summary->is_private = policy->fs.task.value >= TASK_TEMP &&
			      !gitbox_is_guarded(view, layout, layout->common_dir, GUARD_PROTECT);
	if (add_folder(pool, view, own, PASSAGE, summary->is_private, err) < 0 ||
	    borrow_objects(pool, view, layout, err) < 0 ||
	    add_hooks(pool, policy, view, summary, err) < 0)
		return error_prefix(err, "git");
	VECTOR_EACH(guard, &view->guards)
		if (guard->kind == GUARD_REPLACE && text_equal(guard->path, layout->common_dir))
			guard->moved_from = PASSAGE;
	VECTOR_EACH(dir, &layout->dirs)
		redirect_git_file(pool, view, layout, dir);
	return 0;
}
