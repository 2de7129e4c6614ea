#include "box/repository_origin.h"

#include <unistd.h>

#include "base/text.h"
#include "plan/git_private.h"
#include "plan/grants.h"
#include "plan/seal.h"

/* A plain jail does without the settings that name hooks, since it cannot commit. */
static const char *format_hook_settings(struct pool *pool, const struct view *view,
					const struct git_origin *origin)
{
	struct git_settings kept = { 0 };
	const char *const value = gitconfig_get(&origin->settings, "core", NULL, "hookspath");
	VECTOR_EACH(setting, &origin->settings)
		if (text_equal(setting->section, "hook") &&
		    text_has_word("command event enabled", setting->key))
			VECTOR_PUSH(pool, &kept, *setting);
	if (!text_equal(origin->hooks_dir, path_join(pool, origin->common_dir, "hooks")))
		VECTOR_PUSH(pool, &kept,
			    (struct git_setting){
				    .section = "core",
				    .key = "hookspath",
				    .value = value && !strchr("/~:", value[0])
						     ? value
						     : gitbox_shown_at(pool, view,
								       origin->hooks_dir) });
	return gitconfig_format(pool, &kept);
}

static void add_text(struct pool *pool, struct git_origin *origin, const char *dir,
		     const char *name, const char *text)
{
	VECTOR_PUSH(
		pool, &origin->parts,
		(struct git_part){ .name = pool_printf(pool, "%s%s", dir, name), .text = text });
}

static void add_part(struct pool *pool, const struct view *view, const struct entry *part,
		     struct git_origin *origin)
{
	const char *const name = part->target;
	if (part->kind == ENTRY_FILE && text_equal(name, "config"))
		add_text(pool, origin, "", name,
			 pool_printf(pool, "%s%s", part->source,
				     format_hook_settings(pool, view, origin)));
	else if (part->kind == ENTRY_FILE)
		VECTOR_PUSH(pool, &origin->parts,
			    (struct git_part){ .name = name,
					       .text = part->source,
					       .size = (size_t)part->info.st_size,
					       .time = part->info.st_mtim });
	else if (gitbox_is_borrowed(part))
		add_text(pool, origin, name, "/info/alternates",
			 pool_printf(pool, GITBOX_BORROWED "/%s\n", name));
	else if (!text_has_word("lfs commondir gitdir", path_name(name)))
		VECTOR_PUSH(
			pool, &origin->parts,
			(struct git_part){ .name = name,
					   .source = path_join(pool, origin->common_dir, name) });
}

static void add_parts(struct pool *pool, const struct view *view, const struct git_layout *layout,
		      struct git_origin *origin)
{
	/* Folders first: git on the host packs a ref before it removes its file. */
	VECTOR_EACH(part, &layout->parts)
		if (S_ISDIR(part->info.st_mode))
			add_part(pool, view, part, origin);
	VECTOR_EACH(part, &layout->parts)
		if (!S_ISDIR(part->info.st_mode))
			add_part(pool, view, part, origin);

	/* A linked worktree is tied to where the jail sees it, or `git gc` would prune it. */
	VECTOR_EACH(dir, &layout->dirs) {
		VECTOR_PUSH(pool, &origin->dirs, dir->name);
		if (!dir->name[0] || !dir->work_tree ||
		    access(pool_printf(pool, "%s/%scommondir", origin->common_dir, dir->name),
			   F_OK))
			continue;
		add_text(pool, origin, dir->name, "commondir", "../..\n");
		add_text(pool, origin, dir->name, "gitdir",
			 pool_printf(pool, "%s/.git\n",
				     gitbox_shown_at(pool, view, dir->work_tree)));
	}
}

int origin_find(struct pool *pool, const struct policy *policy, struct git_origin *origin,
		struct error *err)
{
	/* The repository is the same whatever a jail may do with the task dir. */
	struct policy reading = *policy;
	reading.fs.task.value = TASK_READ;
	reading.fs.ro = reading.fs.rw = reading.fs.device = (struct policy_list){ 0 };

	struct view view = { 0 };
	struct git_summary summary = { 0 };
	const struct git_layout *const layout = &summary.layout;
	if (grants_add(pool, &reading, &view, err) < 0 ||
	    seal_add(pool, &reading, &view, err) < 0 ||
	    git_add(pool, &reading, &view, &summary, err) < 0)
		return -1;
	if (view.failure)
		return error_set(err, 0, "%s", view.failure);
	if (!summary.is_shown) {
		error_format(err, 0,
			     "%s is not a git repository, so there is no branch to commit to",
			     view.task_source);
		return 0;
	}
	if (gitbox_is_guarded(&view, layout, layout->common_dir, GUARD_HIDE)) {
		error_format(err, 0, "the box hides %s, so git cannot run on its work",
			     layout->common_dir);
		return 0;
	}

	*origin = (struct git_origin){
		.common_dir = layout->common_dir,
		.own_dir = layout->own_dir,
		.work_tree = layout->work_tree,
		.task_dir = view.task_source,
		.common_dir_in_jail = gitbox_shown_at(pool, &view, layout->common_dir),
		.settings = summary.settings,
	};
	origin->work_tree_in_jail = gitbox_shown_at(pool, &view, origin->work_tree);
	origin->hooks_dir = gitbox_hooks_dir(pool, layout, &origin->settings, origin->work_tree);
	origin->hook_folders = gitbox_hook_folders(pool, &view, layout, origin->hooks_dir);
	for (size_t i = 0; i < layout->policy_guards; i++)
		if (view.guards.items[i].kind == GUARD_HIDE)
			VECTOR_PUSH(pool, &origin->hidden, view.guards.items[i].path);
	add_parts(pool, &view, layout, origin);
	return 1;
}
