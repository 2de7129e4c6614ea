#include "jail/gitbox.h"

#include <errno.h>

#include "base/text.h"
#include "jail/gitfiles.h"

/* Only a way in for the mount, which is covered once the guards are in place. */
#define PASSAGE VIEW_OWN_DIR "/box-git"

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
	struct git_reader reader = { .pool = pool, .view = view };
	struct resolved file, named_dir;
	struct error missing;
	const char *named;
	if (!dir->work_tree || !path_within(dir->work_tree, view->task_source) ||
	    text_equal(dir->work_tree, view->task_source) ||
	    path_resolve(pool, path_join(pool, dir->work_tree, ".git"), &file, &missing) < 0 ||
	    file.links.count ||
	    !gitfiles_follow(&reader, file.path, "gitdir: ", &named, &named_dir) ||
	    !text_equal(pool_printf(pool, "%s/", named_dir.path),
			path_join(pool, layout->common_dir, dir->name)))
		return;
	VECTOR_PUSH(
		pool, &view->guards,
		(struct guard){ .kind = GUARD_REPLACE,
				.path = file.path,
				.info = file.info,
				.text = pool_printf(pool, "gitdir: %s\n",
						    gitbox_shown_at(pool, view, named_dir.path)) });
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

int gitbox_add(struct pool *pool, const struct policy *policy, struct view *view,
	       struct git_summary *summary, struct error *err)
{
	const struct git_layout *const layout = &summary->layout;
	if (!policy->box_dir || !summary->is_shown ||
	    gitbox_is_guarded(view, layout, layout->common_dir, GUARD_HIDE))
		return 0;
	const char *const own = path_join(pool, policy->box_dir, GITBOX_DIR);
	struct stat info;
	if (lstat(own, &info) < 0 && errno == ENOENT)
		return 0;

	summary->is_private = policy->fs.task.value >= TASK_TEMP &&
			      !gitbox_is_guarded(view, layout, layout->common_dir, GUARD_PROTECT);
	if (add_folder(pool, view, own, PASSAGE, summary->is_private, err) < 0 ||
	    borrow_objects(pool, view, layout, err) < 0)
		return error_prefix(err, "git");
	VECTOR_EACH(guard, &view->guards)
		if (guard->kind == GUARD_REPLACE && text_equal(guard->path, layout->common_dir))
			guard->moved_from = PASSAGE;
	VECTOR_EACH(dir, &layout->dirs)
		redirect_git_file(pool, view, layout, dir);
	return 0;
}
