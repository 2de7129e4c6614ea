/* The hook folders in the task dir. A job works on copies, since the host runs the originals. */
#include <fcntl.h>

#include "base/text.h"
#include "git/job_steps.h"

#define COPY_PREFIX "git-hooks"

enum {
	MAX_HOOK_BYTES = 256 << 20
};

const char *gitjob_hooks_dir(struct pool *pool, const struct git_summary *git)
{
	const char *const usual = path_join(pool, git->common_dir, "hooks");
	const char *const setting = gitconfig_get(&git->settings, "core", NULL, "hookspath");
	const char *const value = setting ? setting : usual;
	struct resolved found;
	struct error missing;
	const char *path = gitconfig_path(pool, git->work_tree, value, &missing);
	if (!path)
		path = path_join(pool, git->work_tree, value);
	if (path_resolve(pool, path, &found, &missing) == 0)
		return found.path;
	return text_starts(value, GIT_OPTIONAL) ? usual : path;
}

struct strings gitjob_hook_folders(struct pool *pool, const struct git_summary *git)
{
	const char *const task_dir = git->reach.task_dir;
	struct strings folders = { 0 };
	if (!git->is_shown)
		return folders;
	/* Husky installs into .husky/_ before any setting names it. */
	const char *const *path =
		WORDS(path_join(pool, task_dir, ".husky"), gitjob_hooks_dir(pool, git));
	for (struct stat info; *path; path++)
		if (path_within(*path, task_dir) && !text_equal(*path, task_dir) &&
		    !path_within(*path, git->common_dir) && !path_within_any(*path, &folders) &&
		    !path_within_any(*path, &git->reach.hidden) &&
		    !path_within_any(*path, &git->reach.protected) && lstat(*path, &info) == 0 &&
		    S_ISDIR(info.st_mode))
			VECTOR_PUSH(pool, &folders, *path);
	return folders;
}

const char *gitjob_hook_copy(struct pool *pool, const struct git_summary *git, const char *folder)
{
	/* The copies are side by side, so that none is reached through what the job has written. */
	char *const name =
		pool_printf(pool, COPY_PREFIX "%s", folder + strlen(git->reach.task_dir));
	for (char *slash; (slash = strchr(name, '/'));)
		*slash = ':';
	return name;
}

static bool is_after(struct timespec a, struct timespec b)
{
	return a.tv_sec != b.tv_sec ? a.tv_sec > b.tv_sec : a.tv_nsec > b.tv_nsec;
}

static bool differs_from_copy(const struct git_job *job, const char *original, const char *copy)
{
	struct bytes first, second;
	struct error unknown;
	if (gitfile_read(job->pool, AT_FDCWD, original, MAX_HOOK_BYTES, &first, &unknown) <= 0)
		return false;
	return gitfile_read(job->pool, job->state_fd, copy, MAX_HOOK_BYTES, &second, &unknown) <=
		       0 ||
	       first.size != second.size || memcmp(first.data, second.data, first.size) != 0;
}

int gitjob_find_stale_hook(const struct git_job *job, const char **path, struct error *err)
{
	struct pool *const pool = job->pool;
	const struct strings folders = gitjob_hook_folders(pool, &job->host);
	struct stat start = { 0 };
	fstatat(job->state_fd, NOTE_START, &start, 0);
	*path = "";
	VECTOR_EACH(folder, &folders) {
		const char *const copy = gitjob_hook_copy(pool, &job->host, *folder);
		struct git_files files;
		if (gitfile_list_tree(pool, AT_FDCWD, *folder, job->host.reach.hidden, &files,
				      err) < 0)
			return -1;
		VECTOR_EACH(file, &files)
			if (!is_after(start.st_mtim, file->info.st_ctim) &&
			    differs_from_copy(job, file->path,
					      path_rebase(pool, file->path, *folder, copy)))
				*path = file->path + strlen(job->host.reach.task_dir) + 1;
	}
	return 0;
}

/* Whether git ignores everything in a folder, as in those that hook managers install. */
static bool ignores_all(const struct git_job *job, const char *dir)
{
	struct bytes rules;
	struct error unknown;
	return gitfile_read(job->pool, job->state_fd, path_join(job->pool, dir, ".gitignore"),
			    MAX_HOOK_BYTES, &rules, &unknown) > 0 &&
	       text_equal(strsep(&rules.data, "\n"), "*");
}

int gitjob_list_edited_hooks(const struct git_job *job, struct strings *paths, struct error *err)
{
	struct pool *const pool = job->pool;
	const struct strings folders = gitjob_hook_folders(pool, &job->host);
	struct strings ignored = { 0 };
	struct stat saved = { 0 }, info;
	if (fstatat(job->state_fd, NOTE_SAVED, &saved, 0) < 0)
		fstatat(job->state_fd, NOTE_START, &saved, 0);
	VECTOR_EACH(folder, &folders) {
		const char *const copy = gitjob_hook_copy(pool, &job->host, *folder);
		struct git_files files;
		if (gitfile_list_tree(pool, job->state_fd, copy, (struct strings){ 0 }, &files,
				      err) < 0)
			return -1;
		VECTOR_EACH(file, &files) {
			const char *const original = path_rebase(pool, file->path, copy, *folder);
			if (S_ISDIR(file->info.st_mode) && ignores_all(job, file->path))
				VECTOR_PUSH(pool, &ignored, file->path);
			/* A copy starts with the time of its original. */
			if (S_ISREG(file->info.st_mode) && !path_within_any(file->path, &ignored) &&
			    is_after(file->info.st_mtim, saved.st_mtim) &&
			    (lstat(original, &info) < 0 ||
			     is_after(file->info.st_mtim, info.st_mtim)))
				VECTOR_PUSH(pool, paths,
					    original + strlen(job->host.reach.task_dir) + 1);
		}
	}
	return 0;
}
