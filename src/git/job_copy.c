/*
 * The copies that a job writes: its git dir, and the hook folders in the task dir, whose originals
 * the host runs. No file is parsed.
 */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/remove.h"
#include "base/text.h"
#include "base/units.h"
#include "git/job_steps.h"

/* Where a copy is put together, out of the jail's reach. */
#define DRAFT GITJOB_DIR ".new"

/* Sparse files and hard links cost a jail nothing, and could fill the disk when copied. */
#define MAX_COPY_BYTES (INT64_C(4) << 30)
#define MAX_HOOK_BYTES (256 << 20)

const char *gitjob_hooks_dir(struct pool *pool, const struct git_summary *git)
{
	const char *const usual = path_join(pool, git->common_dir, "hooks");
	const char *const setting = gitconfig_get(&git->settings, "core", NULL, "hookspath");
	const char *const value = setting ? setting : usual;
	struct resolved found;
	const char *path = gitconfig_path(pool, git->work_tree, value, ERROR_IGNORED);
	if (!path)
		path = path_join(pool, git->work_tree, value);
	if (path_resolve(pool, path, &found, ERROR_IGNORED) == 0)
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
	const char *const inner = folder + strlen(git->reach.task_dir);
	return pool_printf(pool, "git-hooks%s", text_replace(pool, inner, "/", ":"));
}

void gitjob_add_text(struct pool *pool, struct git_parts *parts, const char *name, const char *text)
{
	VECTOR_PUSH(pool, parts, (struct git_part){ .name = name, .content = text_bytes(text) });
}

bool gitjob_borrows(const struct git_part *part)
{
	return part->source && text_equal(path_name(part->name), "objects");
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
				pool_printf(pool, GITJOB_BORROWED "/%s\n", part.name));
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
		gitjob_add_text(pool, &parts, commondir, "../..\n");
		gitjob_add_text(pool, &parts, pool_printf(pool, "%sgitdir", dir->name),
				pool_printf(pool, "%s/.git\n", place));
	}
	return parts;
}

static int copy_file(const struct git_job *job, const char *source, const char *target,
		     int64_t *total_bytes, struct error *err)
{
	struct stat info;
	AUTO_CLOSE int from_fd = gitfile_open(AT_FDCWD, source, &info);
	if (from_fd < 0)
		return errno == ENOENT ? 0 : error_set(err, errno, "cannot read %s", source);
	if (info.st_size > MAX_COPY_BYTES - *total_bytes)
		return error_set(err, 0, "with %s, the refs, hooks and index pass %s", source,
				 units_format(job->pool, UNIT_BYTES, MAX_COPY_BYTES));
	*total_bytes += info.st_size;

	/* Git tells by the index's time which of its entries it cannot trust. */
	const struct timespec times[] = { info.st_atim, info.st_mtim };
	AUTO_CLOSE int to_fd = path_open_exact(job->state_fd, target, O_WRONLY | O_CREAT | O_EXCL);
	if (to_fd < 0 || file_copy_content(from_fd, to_fd, info.st_size) < 0 ||
	    fchmod(to_fd, info.st_mode & S_IXUSR ? 0755 : 0644) < 0 || futimens(to_fd, times) < 0)
		return error_set(err, errno, "cannot copy %s", source);
	return 0;
}

/* Returns 0, or -1 with errno. */
static int copy_link(const struct git_job *job, const char *source, const char *target)
{
	char text[PATH_MAX] = "";
	AUTO_CLOSE int fd = path_open_exact(AT_FDCWD, source, O_PATH | O_NOFOLLOW);
	if (fd < 0 || readlinkat(fd, "", text, sizeof(text) - 1) < 0)
		return -1;
	return symlinkat(text, job->state_fd, target);
}

static int copy_tree(const struct git_job *job, const char *source, const char *target,
		     int64_t *total_bytes, struct error *err)
{
	/* The state folder is hidden from the job, but the job's own files come from there. */
	const struct strings hidden = path_within(source, job->state_dir) ? (struct strings){ 0 }
									  : job->host.reach.hidden;
	struct git_files files;
	if (gitfile_list_tree(job->pool, AT_FDCWD, source, hidden, &files, err) < 0)
		return -1;
	VECTOR_EACH(file, &files) {
		const char *const copy = path_rebase(job->pool, file->path, source, target);
		const mode_t mode = file->info.st_mode;
		if (S_ISREG(mode) && !text_ends(file->path, ".lock") &&
		    copy_file(job, file->path, copy, total_bytes, err) < 0)
			return -1;
		/* A hook may be a symlink. A part may not, or a later part could go through it. */
		if ((S_ISLNK(mode) && file != files.items &&
		     copy_link(job, file->path, copy) < 0) ||
		    (S_ISDIR(mode) && mkdirat(job->state_fd, copy, 0755) < 0 && errno != EEXIST))
			return error_set(err, errno, "cannot copy %s", file->path);
	}
	return 0;
}

static int copy_part(const struct git_job *job, const struct git_part *part, int64_t *total_bytes,
		     struct error *err)
{
	const char *const target = path_join(job->pool, DRAFT, part->name);
	const struct timespec times[] = { part->time, part->time };
	if (path_make_parents(job->state_fd, target, 0755) < 0)
		return error_set(err, errno, "cannot make %s/%s", job->state_dir, target);
	if (part->source)
		return copy_tree(job, part->source, target, total_bytes, err);
	if (part->content.data && gitfile_write(job->state_fd, target, part->content, err) < 0)
		return -1;
	if (part->time.tv_sec && utimensat(job->state_fd, target, times, AT_SYMLINK_NOFOLLOW) < 0)
		return error_set(err, errno, "cannot set the time of %s", target);
	return 0;
}

/* A root caller's jail runs as the owner of the task dir, who then needs no idmapped mount. */
static int give_to_jail(const struct git_job *job, struct error *err)
{
	struct git_files files;
	struct stat task;
	if (geteuid() != 0 || stat(job->host.reach.task_dir, &task) < 0 || task.st_uid == 0)
		return 0;
	if (gitfile_list_tree(job->pool, job->state_fd, DRAFT, (struct strings){ 0 }, &files, err) <
	    0)
		return -1;
	/* EPERM and EINVAL: this root cannot change its ids either. */
	VECTOR_EACH(file, &files)
		if (fchownat(job->state_fd, file->path, task.st_uid, task.st_gid,
			     AT_SYMLINK_NOFOLLOW) < 0 &&
		    errno != EPERM && errno != EINVAL)
			return error_set(err, errno, "cannot give %s to uid %u", file->path,
					 task.st_uid);
	return 0;
}

int gitjob_copy(const struct git_job *job, const struct git_parts *parts, int dir_fd,
		const char *name, struct error *err)
{
	int64_t total_bytes = 0;
	int result = 0;
	if (remove_tree(job->state_fd, DRAFT) < 0 || mkdirat(job->state_fd, DRAFT, 0755) < 0)
		return error_set(err, errno, "cannot make %s/" DRAFT, job->state_dir);
	for (size_t i = 0; result == 0 && i < parts->count; i++)
		result = copy_part(job, &parts->items[i], &total_bytes, err);
	if (result == 0)
		result = give_to_jail(job, err);
	if (result == 0 &&
	    (remove_tree(dir_fd, name) < 0 || renameat(job->state_fd, DRAFT, dir_fd, name) < 0))
		result = error_set(err, errno, "cannot make %s below %s", name, job->state_dir);
	remove_tree(job->state_fd, DRAFT);
	return result;
}

/* Adds the refs of one of the host's git dirs. A git dir that git cannot read has none. */
static void list_refs(const struct git_job *job, const char *dir, struct git_lines *lines)
{
	struct pool *const pool = job->pool;
	struct git_command command = { .words = WORDS("show-ref", "--head"),
				       .dir = path_join(pool, job->host.common_dir, dir) };
	struct git_lines refs = { 0 };
	struct bytes text;
	if (gitjob_run_command(job, command, &text, ERROR_IGNORED) < 0)
		return;
	gitjob_split_lines(pool, text.data, &refs);
	command.words = WORDS("rev-list", "--walk-reflogs", "refs/stash");
	VECTOR_EACH(ref, &refs) {
		if (text_equal(ref->name, "HEAD") && text_equal(dir, job->host.own_dir))
			ref->name = NOTE_FIRST_HEAD;
		VECTOR_PUSH(pool, lines, *ref);
		/* Only the log has the older stashes. */
		if (text_equal(ref->name, "refs/stash") &&
		    gitjob_run_command(job, command, &text, ERROR_IGNORED) == 0)
			for (const char *id; (id = strsep(&text.data, "\n")) && id[0];)
				VECTOR_PUSH(pool, lines, (struct git_line){ id, ref->name });
	}
}

static int make_git_dir(const struct git_job *job, struct error *err)
{
	const struct git_parts parts = gitjob_list_parts(job);
	struct git_lines refs = { 0 };
	VECTOR_EACH(dir, &job->host.dirs)
		list_refs(job, dir->name, &refs);
	if (gitjob_write_note(job, NOTE_START, &refs, err) < 0)
		return -1;
	return gitjob_copy(job, &parts, job->state_fd, GITJOB_DIR, err);
}

int gitjob_prepare(const struct git_job *job, struct error *err)
{
	const struct strings folders = gitjob_hook_folders(job->pool, &job->host);
	if (faccessat(job->state_fd, GITJOB_DIR, F_OK, 0) < 0 && make_git_dir(job, err) < 0)
		return error_prefix(err, "cannot copy %s for the box", job->host.common_dir);
	VECTOR_EACH(folder, &folders) {
		const char *const name = gitjob_hook_copy(job->pool, &job->host, *folder);
		struct git_part whole = { .name = "", .source = *folder };
		if (faccessat(job->state_fd, name, F_OK, 0) < 0 &&
		    gitjob_copy(job, &(struct git_parts){ &whole, 1, 1 }, job->state_fd, name,
				err) < 0)
			return error_prefix(err, "cannot copy %s for the box", *folder);
	}
	return 0;
}

static bool read_hook(const struct git_job *job, const char *path, struct bytes *text)
{
	return gitfile_read(job->pool, job->state_fd, path, MAX_HOOK_BYTES, text, ERROR_IGNORED) >
	       0;
}

static bool is_after(struct timespec a, struct timespec b)
{
	return a.tv_sec != b.tv_sec ? a.tv_sec > b.tv_sec : a.tv_nsec > b.tv_nsec;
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
		VECTOR_EACH(file, &files) {
			struct bytes own, copied;
			if (is_after(start.st_mtim, file->info.st_ctim) ||
			    !read_hook(job, file->path, &own))
				continue;
			if (!read_hook(job, path_rebase(pool, file->path, *folder, copy),
				       &copied) ||
			    own.size != copied.size || memcmp(own.data, copied.data, own.size) != 0)
				*path = file->path + strlen(job->host.reach.task_dir) + 1;
		}
	}
	return 0;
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
			/* Hook managers tell git to ignore all in the folders that they install. */
			struct bytes rules;
			if (S_ISDIR(file->info.st_mode) &&
			    read_hook(job, path_join(pool, file->path, ".gitignore"), &rules) &&
			    text_equal(strsep(&rules.data, "\n"), "*"))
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
