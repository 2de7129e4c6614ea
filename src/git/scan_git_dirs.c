/* Lists the parts of a repository's git dirs that a jail sees, and seals what they name. */
#include "base/text.h"
#include "git/allowed.h"
#include "git/scan_steps.h"

enum {
	MAX_GIT_DIRS = 1000
};

/* A git dir, or a folder on the way to one, inside the main one. */
struct subdir {
	const char *name;	  /* relative to the main one, ending in a slash unless empty */
	const char *work_tree;	  /* or NULL if its config has to say */
	struct git_config config; /* a linked worktree's starts with that of its repository */
};

struct builder {
	struct scan *scan;
	struct pool *pool;
	const struct repo_location *location;
	struct git_repo repo;
	struct subdirs VECTOR(struct subdir) subdirs;
};

static const char *host_path(const struct builder *builder, const char *subdir, const char *name)
{
	return pool_printf(builder->pool, "%s/%s%s", builder->repo.dir.path, subdir, name);
}

static void add_original(struct builder *builder, const char *subdir, const char *name, mode_t type)
{
	VECTOR_PUSH(builder->pool, &builder->repo.parts,
		    (struct git_part){ .name = pool_printf(builder->pool, "%s%s", subdir, name),
				       .type = type,
				       .source = host_path(builder, subdir, name) });
}

/* A list of what to show, not of what to hide: people keep credential files in .git too. */
static bool is_shown(const struct git_name *item)
{
	static const char folders[] =
		"objects refs info hooks lfs rebase-merge rebase-apply sequencer";
	/* Git takes the password out of a URL before it puts that in a merge's message. */
	static const char files[] = "HEAD index packed-refs shallow commondir gitdir MERGE_MODE "
				    "AUTO_MERGE MERGE_AUTOSTASH MERGE_MSG SQUASH_MSG";
	if (item->type == S_IFDIR)
		return text_has_word(folders, item->name);
	return item->type == S_IFREG &&
	       (text_has_word(files, item->name) ||
		(text_ends(item->name, "_HEAD") && !text_equal(item->name, "FETCH_HEAD")) ||
		text_starts(item->name, "sharedindex."));
}

const char *scan_find_work_tree(struct scan *scan, const struct git_settings *settings,
				const char *git_dir)
{
	const char *const value = gitconfig_get(settings, "core", NULL, "worktree");
	struct resolved found;
	if (!value || !scan_resolve(scan, path_join(scan->pool, git_dir, value), &found))
		return NULL;
	return found.path;
}

static bool is_own(const struct builder *builder, const struct subdir *dir)
{
	const char *const own_dir = builder->location->own_dir;
	return own_dir &&
	       text_equal(path_normalize(builder->pool, host_path(builder, dir->name, "")),
			  own_dir);
}

static int add_config(struct builder *builder, struct subdir *dir, const char *name,
		      struct error *err)
{
	struct scan *const scan = builder->scan;
	struct pool *const pool = builder->pool;
	const bool is_main = text_equal(name, "config");
	const char *const path = host_path(builder, dir->name, name);
	struct git_config file = { 0 };
	VECTOR_PUSH(pool, &file.files, path);
	if (scan_read_config(scan, path, is_main ? "local" : "worktree", &file, err) < 0)
		return -1;
	scan_seal_config_files(scan, &file);
	const char *const own_dir = builder->location->own_dir;
	const bool counts_in_task_dir = own_dir && (is_main ? !dir->name[0] : is_own(builder, dir));
	if (counts_in_task_dir && is_main && scan_decide_conditions(scan, own_dir, &file, err) < 0)
		return -1;
	const struct git_settings *const listed = is_main ? &scan->local : &scan->worktree;
	if (counts_in_task_dir && file.own.count && listed->count)
		file.certain = *listed;
	VECTOR_APPEND(pool, &dir->config.all, &file.all);
	VECTOR_APPEND(pool, &dir->config.certain, &file.certain);

	const char *const work_tree =
		scan_find_work_tree(scan, &file.own, host_path(builder, dir->name, ""));
	if (!dir->work_tree)
		dir->work_tree = work_tree;
	struct git_settings shown = gitallowed_public(pool, &file.certain);
	VECTOR_EACH(setting, &shown)
		if (gitconfig_is(setting, "core", "worktree") && work_tree &&
		    path_within(work_tree, scan->reach->task_dir))
			setting->value = git_path_in_jail(scan->pool, scan->out, work_tree);
	VECTOR_PUSH(pool, &builder->repo.parts,
		    (struct git_part){ .name = pool_printf(pool, "%s%s", dir->name, name),
				       .type = S_IFREG,
				       .content = text_bytes(gitconfig_format(pool, &shown)) });
	return 0;
}

/* Gives a linked worktree its work tree and settings. False if the jail cannot see it. */
static bool link_worktree(struct builder *builder, const struct subdir *main, struct subdir *linked)
{
	struct resolved file;
	if (!scan_follow(builder->scan, host_path(builder, linked->name, "gitdir"), &file) ||
	    (!path_within(file.path, builder->location->found_in) &&
	     !path_within(file.path, builder->scan->reach->task_dir)))
		return false;
	linked->work_tree = path_parent(builder->pool, file.path);
	VECTOR_APPEND(builder->pool, &linked->config.all, &main->config.all);
	VECTOR_APPEND(builder->pool, &linked->config.certain, &main->config.certain);
	return true;
}

/* Queues the git dirs of submodules, and of the linked worktrees that the jail can see. */
static int queue_subdirs(struct builder *builder, const struct subdir *dir, const char *folder,
			 struct error *err)
{
	struct pool *const pool = builder->pool;
	const char *const prefix = pool_printf(pool, "%s%s", dir->name, folder);
	struct git_names names;
	if (gitfile_list(pool, host_path(builder, prefix, ""), &names, err) < 0)
		return -1;
	VECTOR_EACH(item, &names) {
		struct subdir next = { .name = pool_printf(pool, "%s%s/", prefix, item->name) };
		if (item->type != S_IFDIR ||
		    (text_equal(folder, "worktrees/") && !link_worktree(builder, dir, &next)))
			continue;
		if (builder->subdirs.count == MAX_GIT_DIRS)
			return error_set(err, 0, "%s has more than %d submodules and worktrees",
					 builder->repo.dir.path, MAX_GIT_DIRS);
		VECTOR_PUSH(pool, &builder->subdirs, next);
	}
	return 0;
}

static bool has(const struct git_names *names, const char *name, bool is_dir)
{
	VECTOR_EACH(item, names)
		if (text_equal(item->name, name))
			return (item->type == S_IFDIR) == is_dir;
	return false;
}

static int add_parts(struct builder *builder, struct subdir *dir, const struct git_names *names,
		     struct error *err)
{
	VECTOR_EACH(item, names) {
		if (is_shown(item))
			add_original(builder, dir->name, item->name, item->type);
		/* A symlink is not shown, but git on the host follows it, so it is sealed. */
		if (item->type == S_IFLNK)
			VECTOR_PUSH(builder->pool, &dir->config.files,
				    host_path(builder, dir->name, item->name));
	}
	struct resolved lfs_logs;
	if (has(names, "lfs", true) &&
	    scan_resolve(builder->scan, host_path(builder, dir->name, "lfs/logs"), &lfs_logs) &&
	    !lfs_logs.links.count)
		scan_add_rule(builder->scan, GIT_HIDE, &lfs_logs, NULL);
	/* The other logs record each pull's arguments, password and all. */
	if (has(names, "logs", true))
		add_original(builder, dir->name, "logs/refs/stash", S_IFREG);
	if ((has(names, "config", false) && add_config(builder, dir, "config", err) < 0) ||
	    (has(names, "config.worktree", false) &&
	     add_config(builder, dir, "config.worktree", err) < 0))
		return -1;
	const bool is_seen = builder->location->own_dir ||
			     path_within_any(builder->repo.dir.path, &builder->scan->reach->shown);
	return is_seen && has(names, "reftable", true)
		       ? scan_add_reftable(builder->scan, &builder->repo, dir->name, err)
		       : 0;
}

static int add_git_dir(struct builder *builder, struct subdir dir, struct error *err)
{
	struct scan *const scan = builder->scan;
	const char *const path = host_path(builder, dir.name, "");
	struct git_names names;
	if (gitfile_list(builder->pool, path, &names, err) < 0)
		return -1;
	/* A submodule's name may have slashes, so a folder under modules/ may only hold others. */
	if (dir.name[0] && !has(&names, "HEAD", false))
		return queue_subdirs(builder, &dir, "", err);
	if (add_parts(builder, &dir, &names, err) < 0 ||
	    (has(&names, "modules", true) && queue_subdirs(builder, &dir, "modules/", err) < 0) ||
	    (has(&names, "worktrees", true) && queue_subdirs(builder, &dir, "worktrees/", err) < 0))
		return -1;

	struct git_dir found = { .name = dir.name, .work_tree = dir.work_tree };
	VECTOR_APPEND(builder->pool, &found.settings, &scan->user_settings);
	VECTOR_APPEND(builder->pool, &found.settings, &dir.config.certain);
	VECTOR_PUSH(builder->pool, &builder->repo.dirs, found);
	if (is_own(builder, &dir)) {
		scan->out->own_dir = dir.name;
		scan->out->settings = found.settings;
	}
	return scan_seal_git_dir(scan, path, dir.work_tree, &dir.config, err);
}

int scan_add_repo(struct scan *scan, const struct repo_location *location, struct error *err)
{
	struct builder builder = {
		.scan = scan, .pool = scan->pool, .location = location, .repo.dir = location->dir
	};
	VECTOR_EACH(path, &scan->reach->writable)
		if (path_within(*path, location->dir.path))
			return error_set(
				err, 0,
				"%s is git data, which is never writable from a jail; drop "
				"that grant",
				*path);
	VECTOR_PUSH(builder.pool, &builder.subdirs,
		    (struct subdir){ .name = "", .work_tree = location->work_tree });
	for (size_t i = 0; i < builder.subdirs.count; i++)
		if (add_git_dir(&builder, builder.subdirs.items[i], err) < 0)
			return -1;

	/* A repository and its linked worktree may both lead here. */
	VECTOR_EACH(earlier, &scan->out->repos)
		if (text_equal(earlier->dir.path, location->dir.path))
			return 0;
	VECTOR_PUSH(scan->pool, &scan->out->repos, builder.repo);
	if (location->own_dir) {
		scan->out->common_dir = location->dir.path;
		scan->out->parts = builder.repo.parts;
		scan->out->dirs = builder.repo.dirs;
	}
	return 0;
}
