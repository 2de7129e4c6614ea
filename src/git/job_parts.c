/* gitjob_list_parts(): what a job's git dir starts with. */
#include <unistd.h>

#include "base/text.h"
#include "git/job_steps.h"

bool gitjob_borrows(const struct git_part *part)
{
	return part->source && text_equal(path_name(part->name), "objects");
}

void gitjob_add_text(struct pool *pool, struct git_parts *parts, const char *name,
		     struct bytes content)
{
	VECTOR_PUSH(pool, parts, (struct git_part){ .name = name, .content = content });
}

/* A plain jail does without the settings that name hooks, since it cannot commit. */
static const char *format_hook_settings(struct pool *pool, const struct git_summary *git)
{
	const char *const value = gitconfig_get(&git->settings, "core", NULL, "hookspath");
	const char *const dir = gitjob_hooks_dir(pool, git);
	const bool is_relative = value && !strchr("/~:", value[0]);
	struct git_settings kept = { 0 };
	VECTOR_EACH(setting, &git->settings)
		if (text_equal(setting->section, "hook") &&
		    text_has_word("command event enabled", setting->key))
			VECTOR_PUSH(pool, &kept, *setting);
	if (!text_equal(dir, path_join(pool, git->common_dir, "hooks")))
		gitconfig_add(pool, &kept, "core", NULL, "hookspath",
			      is_relative ? value : git_path_in_jail(pool, git, dir));
	return gitconfig_format(pool, &kept);
}

static void add_part(struct pool *pool, const struct git_summary *git, struct git_part part,
		     struct git_parts *parts)
{
	if (text_equal(part.name, "config"))
		part.content = text_bytes(pool_printf(pool, "%s%s", part.content.data,
						      format_hook_settings(pool, git)));
	if (gitjob_borrows(&part))
		gitjob_add_text(pool, parts, path_join(pool, part.name, "info/alternates"),
				text_bytes(pool_printf(pool, GITJOB_BORROWED "/%s\n", part.name)));
	else if (!text_has_word("lfs commondir gitdir", path_name(part.name)))
		VECTOR_PUSH(pool, parts, part);
}

struct git_parts gitjob_list_parts(const struct git_job *job)
{
	struct pool *const pool = job->pool;
	const struct git_summary *const git = &job->host;
	struct git_parts parts = { 0 };
	/* Folders first: git on the host packs a ref before it removes its file. */
	VECTOR_EACH(part, &git->parts)
		if (part->type == S_IFDIR)
			add_part(pool, git, *part, &parts);
	VECTOR_EACH(part, &git->parts)
		if (part->type != S_IFDIR)
			add_part(pool, git, *part, &parts);

	/* A linked worktree must name the place where the jail sees it, or "git gc" prunes it. */
	VECTOR_EACH(dir, &git->dirs) {
		const char *const commondir = pool_printf(pool, "%scommondir", dir->name);
		if (!dir->name[0] || !dir->work_tree ||
		    access(path_join(pool, git->common_dir, commondir), F_OK) < 0)
			continue;
		const char *const place = git_path_in_jail(pool, git, dir->work_tree);
		gitjob_add_text(pool, &parts, commondir, text_bytes("../..\n"));
		gitjob_add_text(pool, &parts, pool_printf(pool, "%sgitdir", dir->name),
				text_bytes(pool_printf(pool, "%s/.git\n", place)));
	}
	return parts;
}
