/* The stand-in for a git dir: which of its parts a jail sees. */
#include "base/text.h"
#include "git/read.h"
#include "git/surveyor.h"

enum {
	MAX_GIT_DIRS = 1000
};

/* A git dir, or a folder on the way to one, inside the stand-in. */
struct subdir {
	const char *name;	  /* relative to the stand-in, ending in a slash unless empty */
	const char *work_tree;	  /* or NULL if its config has to say */
	struct git_config config; /* a linked worktree's starts with that of its repository */
};

struct making {
	struct surveyor *surveyor;
	struct pool *pool;
	const struct standin_request *request;
	struct git_stand_in stand_in;
	struct subdirs VECTOR(struct subdir) subdirs;
};

static void add_original(struct making *making, const char *subdir, const char *name, mode_t type)
{
	VECTOR_PUSH(making->pool, &making->stand_in.parts,
		    (struct standin_part){ .name = pool_printf(making->pool, "%s%s", subdir, name),
					   .type = type });
}

/* A list of what to show, not of what to hide: people keep credential files in .git too. */
static bool is_shown(const struct git_name *item)
{
	if (item->type == S_IFDIR)
		return text_has_word(
			"objects refs info hooks lfs rebase-merge rebase-apply sequencer",
			item->name);
	return item->type == S_IFREG &&
	       (text_has_word(
			"HEAD index packed-refs shallow commondir gitdir MERGE_MODE AUTO_MERGE "
			"MERGE_AUTOSTASH",
			item->name) ||
		(text_ends(item->name, "_HEAD") && !text_equal(item->name, "FETCH_HEAD")) ||
		text_starts(item->name, "sharedindex."));
}

static const char *host_path(const struct making *making, const char *subdir, const char *name)
{
	return pool_printf(making->pool, "%s/%s%s", making->stand_in.dir.path, subdir, name);
}

const char *standin_work_tree(struct surveyor *surveyor, const struct git_settings *settings,
			      const char *git_dir)
{
	const char *const value = gitconfig_get(settings, "core", NULL, "worktree");
	struct resolved found;
	return value && surveyor_resolve(surveyor, path_join(surveyor->pool, git_dir, value),
					 &found)
		       ? found.path
		       : NULL;
}

static bool is_own(const struct making *making, const struct subdir *dir)
{
	const char *const own_dir = making->request->own_dir;
	return own_dir &&
	       text_equal(path_normalize(making->pool, host_path(making, dir->name, "")), own_dir);
}

static void append(struct pool *pool, struct git_settings *to, const struct git_settings *from)
{
	VECTOR_EACH(setting, from)
		VECTOR_PUSH(pool, to, *setting);
}

static int decide(struct making *making, const struct git_config *common, struct error *err)
{
	const char *const own_dir = making->request->own_dir;
	struct git_config local = { .has_conditions = common->has_conditions };
	append(making->pool, &local.all, &common->all);
	if (gitconfig_get(&common->own, "extensions", NULL, "worktreeconfig") &&
	    includes_read(making->surveyor, path_join(making->pool, own_dir, "config.worktree"),
			  "worktree", &local, err) < 0)
		return -1;
	user_decide(making->surveyor, own_dir, &local);
	return 0;
}

static int add_config(struct making *making, struct subdir *dir, const char *name,
		      struct error *err)
{
	struct surveyor *const surveyor = making->surveyor;
	struct pool *const pool = making->pool;
	const bool is_main = text_equal(name, "config");
	const char *const path = host_path(making, dir->name, name);
	const char *const scope = is_main ? "local" : "worktree";
	struct git_config file = { 0 };
	VECTOR_PUSH(pool, &file.files, path);
	if (includes_read(surveyor, path, scope, &file, err) < 0)
		return -1;
	programs_seal_files(surveyor, &file);
	const bool counts_in_task_dir =
		making->request->own_dir && (is_main ? !dir->name[0] : is_own(making, dir));
	if (counts_in_task_dir && is_main && decide(making, &file, err) < 0)
		return -1;
	if (counts_in_task_dir && file.own.count && user_decided(surveyor, scope).count)
		file.certain = user_decided(surveyor, scope);
	append(pool, &dir->config.all, &file.all);
	append(pool, &dir->config.certain, &file.certain);

	const char *const work_tree =
		standin_work_tree(surveyor, &file.own, host_path(making, dir->name, ""));
	if (!dir->work_tree)
		dir->work_tree = work_tree;
	struct git_settings shown = gitconfig_public(pool, &file.certain);
	VECTOR_EACH(setting, &shown)
		if (gitconfig_is(setting, "core", "worktree") && work_tree &&
		    path_within(work_tree, surveyor->reach->task_dir))
			setting->value = surveyor_shown_at(surveyor, work_tree);
	VECTOR_PUSH(pool, &making->stand_in.parts,
		    (struct standin_part){ .name = pool_printf(pool, "%s%s", dir->name, name),
					   .type = S_IFREG,
					   .content = text_bytes(gitconfig_format(pool, &shown)) });
	return 0;
}

/* Gives a linked worktree its work tree and settings. False if the jail cannot see it. */
static bool link_worktree(struct making *making, const struct subdir *main, struct subdir *linked)
{
	struct resolved file;
	const char *named;
	if (!surveyor_follow(making->surveyor, host_path(making, linked->name, "gitdir"), "",
			     &named, &file) ||
	    (!path_within(file.path, making->request->found_in) &&
	     !path_within(file.path, making->surveyor->reach->task_dir)))
		return false;
	linked->work_tree = path_parent(making->pool, file.path);
	append(making->pool, &linked->config.all, &main->config.all);
	append(making->pool, &linked->config.certain, &main->config.certain);
	return true;
}

/* Queues the git dirs of submodules, and of the linked worktrees that the jail can see. */
static int queue_subdirs(struct making *making, const struct subdir *dir, const char *folder,
			 struct error *err)
{
	struct pool *const pool = making->pool;
	const char *const prefix = pool_printf(pool, "%s%s", dir->name, folder);
	struct git_names names = { 0 };
	if (gitread_folder(pool, host_path(making, prefix, ""), &names, err) < 0)
		return -1;
	VECTOR_EACH(item, &names) {
		struct subdir next = { .name = pool_printf(pool, "%s%s/", prefix, item->name) };
		if (item->type != S_IFDIR ||
		    (text_equal(folder, "worktrees/") && !link_worktree(making, dir, &next)))
			continue;
		if (making->subdirs.count == MAX_GIT_DIRS)
			return error_set(err, 0, "%s has more than %d submodules and worktrees",
					 making->stand_in.dir.path, MAX_GIT_DIRS);
		VECTOR_PUSH(pool, &making->subdirs, next);
	}
	return 0;
}

static int seal_work_tree(struct making *making, const struct subdir *dir, struct error *err)
{
	struct surveyor *const surveyor = making->surveyor;
	struct resolved file;
	/* A work tree's .git file says where its hooks and config come from. */
	if (dir->work_tree &&
	    surveyor_resolve(surveyor, path_join(making->pool, dir->work_tree, ".git"), &file) &&
	    S_ISREG(file.info.st_mode))
		VECTOR_PUSH(making->pool, &surveyor->out->protected, file);

	/* With no work tree, git looks for a relative hook folder in the git dir. */
	const char *const base = dir->work_tree ? dir->work_tree : host_path(making, dir->name, "");
	programs_seal_files(surveyor, &dir->config);
	if (programs_seal_hooks(surveyor, host_path(making, dir->name, "hooks"), err) < 0 ||
	    programs_seal(surveyor, &dir->config.all, base, err) < 0)
		return -1;
	return programs_seal(surveyor, &surveyor->user.all, base, err);
}

static bool has(const struct git_names *names, const char *name, bool is_dir)
{
	VECTOR_EACH(item, names)
		if (text_equal(item->name, name))
			return (item->type == S_IFDIR) == is_dir;
	return false;
}

static int add_parts(struct making *making, struct subdir *dir, const struct git_names *names,
		     struct error *err)
{
	VECTOR_EACH(item, names) {
		/* Git has taken the password out of the URL that these may name. */
		if (is_shown(item) ||
		    (item->type == S_IFREG && text_has_word("MERGE_MSG SQUASH_MSG", item->name)))
			add_original(making, dir->name, item->name, item->type);
		/* It is not shown, but git on the host follows it. */
		if (item->type == S_IFLNK)
			VECTOR_PUSH(making->pool, &dir->config.files,
				    host_path(making, dir->name, item->name));
	}
	struct resolved lfs_logs;
	if (has(names, "lfs", true) &&
	    surveyor_resolve(making->surveyor, host_path(making, dir->name, "lfs/logs"),
			     &lfs_logs) &&
	    !lfs_logs.links.count)
		VECTOR_PUSH(making->pool, &making->surveyor->out->hidden, lfs_logs);
	/* The other logs record each pull's arguments, password and all. */
	if (has(names, "logs", true))
		add_original(making, dir->name, "logs/refs/stash", S_IFREG);
	if ((has(names, "config", false) && add_config(making, dir, "config", err) < 0) ||
	    (has(names, "config.worktree", false) &&
	     add_config(making, dir, "config.worktree", err) < 0))
		return -1;
	const bool is_seen =
		making->request->own_dir ||
		surveyor_holds(&making->surveyor->reach->shown, making->stand_in.dir.path);
	return is_seen && has(names, "reftable", true)
		       ? reftable_add(making->surveyor, &making->stand_in, dir->name, err)
		       : 0;
}

static int add_git_dir(struct making *making, struct subdir dir, struct error *err)
{
	struct surveyor *const surveyor = making->surveyor;
	struct git_names names = { 0 };
	if (gitread_folder(making->pool, host_path(making, dir.name, ""), &names, err) < 0)
		return -1;
	/* A submodule's name may have slashes, so a folder under modules/ may only hold others. */
	if (dir.name[0] && !has(&names, "HEAD", false))
		return queue_subdirs(making, &dir, "", err);
	if (add_parts(making, &dir, &names, err) < 0 ||
	    (has(&names, "modules", true) && queue_subdirs(making, &dir, "modules/", err) < 0) ||
	    (has(&names, "worktrees", true) && queue_subdirs(making, &dir, "worktrees/", err) < 0))
		return -1;

	struct git_dir found = { .name = dir.name, .work_tree = dir.work_tree };
	append(making->pool, &found.settings, &surveyor->user_settings);
	append(making->pool, &found.settings, &dir.config.certain);
	VECTOR_PUSH(making->pool, &making->stand_in.dirs, found);
	if (is_own(making, &dir)) {
		surveyor->out->own_dir = dir.name;
		surveyor->out->settings = found.settings;
	}
	return seal_work_tree(making, &dir, err);
}

int standin_add(struct surveyor *surveyor, const struct standin_request *request, struct error *err)
{
	struct making making = { .surveyor = surveyor,
				 .pool = surveyor->pool,
				 .request = request,
				 .stand_in.dir = request->dir };
	VECTOR_EACH(path, &surveyor->reach->writable)
		if (path_within(*path, request->dir.path))
			return error_set(
				err, 0,
				"%s is git data, which is never writable from a jail; drop "
				"that grant",
				*path);
	VECTOR_PUSH(making.pool, &making.subdirs,
		    (struct subdir){ .name = "", .work_tree = request->work_tree });
	for (size_t i = 0; i < making.subdirs.count; i++)
		if (add_git_dir(&making, making.subdirs.items[i], err) < 0)
			return -1;

	/* A repository and its linked worktree may both lead here. */
	struct git_stand_ins *const all = &surveyor->out->stand_ins;
	VECTOR_EACH(earlier, all)
		if (text_equal(earlier->dir.path, request->dir.path))
			return 0;
	if (request->own_dir)
		surveyor->out->own = all->count;
	VECTOR_PUSH(making.pool, all, making.stand_in);
	return 0;
}
