/* git_survey(): where the repositories are. */
#include "git/survey.h"

#include <errno.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "git/facts.h"
#include "git/read.h"
#include "git/surveyor.h"
#include "git/walk.h"

enum {
	MAX_NESTED = 1000
};

static void seal_named_git_dir(struct surveyor *surveyor, const char *file, const char *named)
{
	surveyor_seal(surveyor, named,
		      pool_printf(surveyor->pool,
				  "%s names the missing git dir %s, which the jail could create; "
				  "remove the file",
				  file, named));
}

/* With a "commondir" file, the settings and hooks of another git dir count for this one. */
static int add_git_dir(struct surveyor *surveyor, const struct standin_request *request,
		       struct error *err)
{
	const char *const file = path_join(surveyor->pool, request->dir.path, "commondir");
	const char *named = NULL;
	struct standin_request common = { .work_tree = request->work_tree,
					  .found_in = request->found_in };
	if (surveyor->user_error.text[0]) {
		*err = surveyor->user_error;
		return -1;
	}
	surveyor->files_read = 0;
	if (standin_add(surveyor, request, err) < 0)
		return -1;
	const bool has_common = access(file, F_OK) == 0 &&
				surveyor_follow(surveyor, file, "", &named, &common.dir) &&
				gitread_is_git_dir(surveyor->pool, common.dir.path);
	if (named)
		seal_named_git_dir(surveyor, file, named);
	return has_common ? standin_add(surveyor, &common, err) : 0;
}

/*
 * The folder to show for a git dir that a .git file names, if that dir names the work tree in turn.
 * A jail can write a .git file, so without that it could ask for any repository on the host.
 */
static bool find_common_dir(struct surveyor *surveyor, const char *work_tree,
			    const struct resolved *git_dir, struct resolved *common)
{
	struct pool *const pool = surveyor->pool;
	const char *const holder = path_parent(pool, git_dir->path);
	struct git_config config = { 0 };
	struct resolved back;
	struct error unusable;
	const char *named;
	if (surveyor_follow(surveyor, path_join(pool, git_dir->path, "commondir"), "", &named,
			    common))
		return text_equal(holder, path_join(pool, common->path, "worktrees")) &&
		       !path_within(work_tree, holder) &&
		       surveyor_follow(surveyor, path_join(pool, git_dir->path, "gitdir"), "",
				       &named, &back) &&
		       text_equal(back.path, path_join(pool, work_tree, ".git"));

	*common = *git_dir;
	if (includes_read(surveyor, path_join(pool, git_dir->path, "config"), "local", &config,
			  &unusable) < 0)
		return false;
	named = standin_work_tree(surveyor, &config.own, git_dir->path);
	return named && text_equal(named, work_tree) && !path_within(work_tree, git_dir->path);
}

static void show_outside(struct surveyor *surveyor, struct resolved path)
{
	path.links = (struct path_links){ 0 };
	if (!path_within(path.path, surveyor->reach->task_dir))
		VECTOR_PUSH(surveyor->pool, &surveyor->out->outside, path);
}

static int add_git_file(struct surveyor *surveyor, const char *work_tree,
			const struct resolved *file, bool is_own, struct error *err)
{
	struct pool *const pool = surveyor->pool;
	struct standin_request request = { .found_in = work_tree };
	struct resolved git_dir;
	const char *named;
	VECTOR_PUSH(pool, &surveyor->out->protected, *file);
	const bool is_there = surveyor_follow(surveyor, file->path, "gitdir: ", &named, &git_dir) &&
			      S_ISDIR(git_dir.info.st_mode);
	if (named)
		seal_named_git_dir(surveyor, file->path, named);
	if (!is_there)
		return 0;

	const bool points_back = find_common_dir(surveyor, work_tree, &git_dir, &request.dir);
	if (!points_back &&
	    (path_within(work_tree, git_dir.path) ||
	     (access(path_join(pool, git_dir.path, "HEAD"), F_OK) < 0 && path_is_unusable(errno))))
		return 0;
	/* Even a git dir that is not shown names hooks in the work tree. */
	if (!points_back)
		request.dir = git_dir;
	if (text_equal(request.dir.path, git_dir.path))
		request.work_tree = work_tree;
	if (points_back && is_own) {
		request.own_dir = git_dir.path;
		show_outside(surveyor, request.dir);
		show_outside(surveyor, *file);
		surveyor->out->git_file = *file;
		surveyor->out->git_file_text = pool_printf(
			pool, "gitdir: %s\n", surveyor_shown_at(surveyor, git_dir.path));
	}
	return add_git_dir(surveyor, &request, err);
}

/* `is_own` for the one that the jail is to read. */
static int add_repository(struct surveyor *surveyor, const char *work_tree, bool is_own,
			  struct error *err)
{
	struct resolved dot_git = { .path = path_join(surveyor->pool, work_tree, ".git") };
	if (lstat(dot_git.path, &dot_git.info) < 0)
		return errno == ENOENT ? 0 : error_set(err, errno, "cannot use %s", dot_git.path);
	if (S_ISREG(dot_git.info.st_mode))
		return add_git_file(surveyor, work_tree, &dot_git, is_own, err);
	if (!S_ISDIR(dot_git.info.st_mode))
		return error_set(
			err, 0,
			"%s is a %s, which cannot be kept read-only; make it a folder, or a "
			"file with a \"gitdir:\" line",
			dot_git.path, S_ISLNK(dot_git.info.st_mode) ? "symlink" : "special file");
	if (is_own)
		show_outside(surveyor, dot_git);
	const struct standin_request request = { dot_git, work_tree, work_tree,
						 is_own ? dot_git.path : NULL };
	return add_git_dir(surveyor, &request, err);
}

/* Whether a stand-in already has the git dir of this work tree, and has sealed what it names. */
static bool is_known(const struct surveyor *surveyor, const char *work_tree)
{
	struct pool *const pool = surveyor->pool;
	VECTOR_EACH(stand_in, &surveyor->out->stand_ins) {
		VECTOR_EACH(dir, &stand_in->dirs) {
			if (!dir->work_tree || !text_equal(dir->work_tree, work_tree))
				continue;
			const char *const git_dir = gitread_git_dir(pool, work_tree);
			if (git_dir && text_equal(path_join(pool, git_dir, ""),
						  path_join(pool, stand_in->dir.path, dir->name)))
				return true;
		}
	}
	return false;
}

/* Those with no git dir under .git/modules: "git status" on the host looks into each. */
static int add_other_submodules(struct surveyor *surveyor, const char *work_tree, struct error *err)
{
	struct pool *const pool = surveyor->pool;
	const bool reaches_host = surveyor->reach->policy->fs.task.value == TASK_WRITE;
	struct git_config list = { 0 };
	struct resolved found;
	struct error unusable;
	if (!surveyor_resolve(surveyor, path_join(pool, work_tree, ".gitmodules"), &found) ||
	    includes_read(surveyor, found.path, "local", &list, &unusable) < 0)
		return 0;
	if (reaches_host)
		VECTOR_PUSH(pool, &surveyor->out->protected, found);
	VECTOR_EACH(setting, &list.own) {
		if (!text_equal(setting->key, "path") ||
		    !surveyor_resolve(surveyor, path_join(pool, work_tree, setting->value),
				      &found) ||
		    found.links.count || !S_ISDIR(found.info.st_mode) ||
		    path_within(work_tree, found.path) || !path_within(found.path, work_tree))
			continue;
		if (access(path_join(pool, found.path, ".git"), F_OK) < 0) {
			if (reaches_host)
				VECTOR_PUSH(pool, &surveyor->out->protected, found);
		} else if (!is_known(surveyor, found.path) &&
			   add_repository(surveyor, found.path, false, err) < 0) {
			return -1;
		}
	}
	return 0;
}

/* A git dir that is found other than by a ".git" folder or file. `dir` may be NULL. */
static int add_if_git_dir(struct surveyor *surveyor, const char *dir, const char *found_in,
			  const char *work_tree, struct error *err)
{
	struct standin_request request = { .work_tree = work_tree, .found_in = found_in };
	if (!dir || !gitread_is_git_dir(surveyor->pool, dir))
		return 0;
	return path_resolve(surveyor->pool, dir, &request.dir, err) < 0
		       ? -1
		       : add_git_dir(surveyor, &request, err);
}

/* Unlike the task dir's own, it may be a symlink, or closed to the caller. */
static int add_nested_dot_git(struct surveyor *surveyor, const char *folder, struct error *err)
{
	struct pool *const pool = surveyor->pool;
	const char *const dot_git = path_join(pool, folder, ".git"), *named;
	struct stat info;
	if (lstat(dot_git, &info) < 0)
		return path_is_unusable(errno) ? 0
					       : error_set(err, errno, "cannot use %s", dot_git);
	if (!S_ISLNK(info.st_mode) && is_known(surveyor, folder))
		return 0;
	const bool is_readable = access(dot_git, R_OK) == 0 || !path_is_unusable(errno);
	/* Git enters nothing by a file that names no git dir. Caches have an empty one. */
	if (is_readable && S_ISREG(info.st_mode) &&
	    gitread_pointer(pool, dot_git, "gitdir: ", &named, err) == 0 && !named)
		return 0;
	if (is_readable && (S_ISREG(info.st_mode) || S_ISDIR(info.st_mode)))
		return add_repository(surveyor, folder, false, err);

	surveyor_seal(
		surveyor, dot_git,
		pool_printf(pool,
			    "%s leads to a missing git dir, which the jail could create; remove it",
			    dot_git));
	return add_if_git_dir(surveyor, is_readable ? gitread_git_dir(pool, folder) : NULL, folder,
			      folder, err);
}

/* The repositories below the top that git on the host would enter. */
static int add_nested(struct surveyor *surveyor, struct error *err)
{
	struct pool *const pool = surveyor->pool;
	const struct policy *const policy = surveyor->reach->policy;
	AUTO_WALK struct git_walk walk = { .pool = pool,
					   .top = surveyor->reach->task_dir,
					   .enclosing = surveyor->out->enclosing };
	struct strings marks = { 0 };
	if (gitwalk_start(&walk, err) < 0 ||
	    (policy->box_dir && gitfacts_load_marks(pool, policy->box_dir, &marks, err) < 0))
		return -1;
	for (size_t i = 0; i < walk.folders.count; i++) {
		const char *const folder = walk.folders.items[i];
		const bool is_top = text_equal(folder, walk.top);
		if (walk.folders.count > MAX_NESTED)
			return error_set(err, 0,
					 "%s holds more than %d repositories to keep read-only; "
					 "run in the one that the job needs",
					 walk.top, MAX_NESTED);
		if (!is_top && (surveyor_holds(&surveyor->reach->hidden, folder) ||
				gitfacts_is_marked(pool, &marks, folder)))
			continue;
		if ((!is_top && (add_nested_dot_git(surveyor, folder, err) < 0 ||
				 add_if_git_dir(surveyor, folder, folder, NULL, err) < 0)) ||
		    gitwalk_enter(&walk, folder, err) < 0)
			return -1;
	}
	if (policy->fs.task.value >= TASK_REVIEW)
		VECTOR_EACH(git_dir, &walk.unread)
			VECTOR_PUSH(
				pool, &surveyor->out->weaker,
				pool_printf(pool,
					    "%s/index is not a valid index, so repositories that "
					    "only it names are not kept read-only",
					    *git_dir));
	return 0;
}

const char *git_enclosing_work_tree(struct pool *pool, const char *dir)
{
	struct stat info;
	while (dir[1]) {
		dir = path_parent(pool, dir);
		/* One that cannot be told counts, so that whoever looks at it meets the error. */
		if (lstat(path_join(pool, dir, ".git"), &info) == 0 || !path_is_unusable(errno))
			return dir;
	}
	return NULL;
}

/* The rules in the folders between the top and the task dir count in the task dir too. */
static void show_enclosing_rules(struct surveyor *surveyor, const char *top)
{
	static const char *const names[] = { ".gitignore", ".gitattributes" };
	for (const char *dir = surveyor->reach->task_dir; !text_equal(dir, top);) {
		dir = path_parent(surveyor->pool, dir);
		for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
			struct resolved file;
			if (surveyor_resolve(surveyor, path_join(surveyor->pool, dir, names[i]),
					     &file) &&
			    !file.links.count && S_ISREG(file.info.st_mode))
				show_outside(surveyor, file);
		}
	}
}

/* The task dir's repository, or with fs.repo the one around it. */
static int add_own(struct surveyor *surveyor, struct error *err)
{
	struct pool *const pool = surveyor->pool;
	const struct git_reach *const reach = surveyor->reach;
	struct git_survey *const out = surveyor->out;
	const char *top = reach->task_dir;
	if (add_repository(surveyor, top, reach->shows_task, err) < 0)
		return -1;
	if (reach->policy->fs.repo.value && reach->shows_task && !out->stand_ins.count &&
	    (top = git_enclosing_work_tree(pool, top))) {
		if (!text_equal(reach->task_dir, reach->task_target))
			return error_set(
				err, 0,
				"%s: the task dir must keep its place in the repository %s; "
				"drop --mount-at",
				reach->policy->fs.repo.origin, top);
		if (add_repository(surveyor, top, true, err) < 0)
			return -1;
		show_enclosing_rules(surveyor, top);
	}
	out->is_shown = out->own_dir != NULL;
	out->work_tree = out->is_shown ? top : NULL;
	if (out->is_shown && unseen_mark(surveyor, &out->stand_ins.items[out->own], err) < 0)
		return -1;
	return out->stand_ins.count ? add_other_submodules(surveyor, reach->task_dir, err) : 0;
}

/* One of them may keep its hooks in the task dir. One that git cannot use is no risk. */
static int add_enclosing(struct surveyor *surveyor, struct error *err)
{
	struct pool *const pool = surveyor->pool;
	const char *const own = surveyor->out->work_tree;
	VECTOR_EACH(dir, &surveyor->out->enclosing) {
		if ((own && text_equal(*dir, own)) ||
		    add_repository(surveyor, *dir, false, err) == 0)
			continue;
		if (surveyor_holds(&surveyor->reach->shown, path_join(pool, *dir, ".git")))
			return -1;
		surveyor_note_failure(surveyor, err);
	}
	return 0;
}

static int add_all(struct surveyor *surveyor, struct error *err)
{
	const struct git_reach *const reach = surveyor->reach;
	if (surveyor_holds(&reach->shown, reach->task_dir) &&
	    (add_own(surveyor, err) < 0 || add_nested(surveyor, err) < 0))
		return -1;
	VECTOR_EACH(dir, &reach->write_grants)
		if (!path_within(reach->task_dir, *dir) &&
		    add_repository(surveyor, *dir, false, err) < 0)
			return -1;
	return add_enclosing(surveyor, err);
}

int git_survey(struct pool *pool, const struct git_reach *reach, struct git_survey *survey,
	       struct error *err)
{
	struct surveyor surveyor = { .pool = pool, .reach = reach, .out = survey };
	const char *const dir = reach->task_dir;
	*survey = (struct git_survey){ 0 };
	if (surveyor_holds(&reach->writable, dir) &&
	    (text_ends(dir, "/.git") || strstr(dir, "/.git/") ||
	     (gitread_is_git_dir(pool, dir) && !gitread_git_dir(pool, dir))))
		return error_set(
			err, 0,
			"the task dir %s is git data, which is never writable from a jail; "
			"use --task read",
			dir);
	for (const char *above = dir; (above = git_enclosing_work_tree(pool, above));)
		VECTOR_PUSH(pool, &survey->enclosing, above);
	user_read(&surveyor);
	if (add_all(&surveyor, err) < 0)
		return error_prefix(err, "git");
	if (survey->stand_ins.count)
		programs_seal_files(&surveyor, &surveyor.user);
	programs_note_relative(&surveyor, &surveyor.user.all);
	user_pass_on(&surveyor);
	return 0;
}
