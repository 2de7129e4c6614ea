/* Copies for a jail to write: the job's git dir, and its hook folders. No file is parsed here. */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/remove.h"
#include "base/text.h"
#include "base/units.h"
#include "git/job_steps.h"

#define DRAFT GITJOB_DIR ".new"

/* Sparse files and hard links cost a jail nothing, and could fill the disk when copied. */
#define MAX_COPY_BYTES (INT64_C(4) << 30)

struct copy {
	const struct git_job *job;
	const struct git_part *part;
	int64_t bytes;
};

static int copy_file(struct copy *copy, const struct gitio_item *item, const char *target,
		     struct error *err)
{
	struct stat info;
	AUTO_CLOSE int from_fd = gitio_open(item->dir_fd, item->name);
	if (from_fd < 0 || fstat(from_fd, &info) < 0)
		return errno == ENOENT ? 0 : error_set(err, errno, "cannot read %s", item->path);
	if (info.st_size > MAX_COPY_BYTES - copy->bytes)
		return error_set(err, 0, "with %s, the refs, hooks and index pass %s", item->path,
				 units_format(copy->job->pool, UNIT_BYTES, MAX_COPY_BYTES));
	copy->bytes += info.st_size;

	/* Git tells by the index's time which of its entries it cannot trust. */
	const struct timespec times[] = { info.st_atim, info.st_mtim };
	AUTO_CLOSE int to_fd =
		path_open_exact(copy->job->state_fd, target, O_WRONLY | O_CREAT | O_EXCL);
	if (to_fd < 0 || file_copy_content(from_fd, to_fd, info.st_size) < 0 ||
	    fchmod(to_fd, info.st_mode & S_IXUSR ? 0755 : 0644) < 0 || futimens(to_fd, times) < 0)
		return error_set(err, errno, "cannot copy %s", item->path);
	return 0;
}

static int copy_item(void *context, const struct gitio_item *item, struct error *err)
{
	struct copy *const copy = context;
	const struct git_job *const job = copy->job;
	const char *const below = item->path + strlen(copy->part->source);
	const char *const target = pool_printf(
		job->pool, DRAFT "%s%s%s", copy->part->name[0] ? "/" : "", copy->part->name, below);
	VECTOR_EACH(hidden, &job->origin.hidden)
		if (path_within(item->path, *hidden))
			return 0;
	if (S_ISREG(item->info.st_mode))
		return text_ends(item->name, ".lock") ? 0 : copy_file(copy, item, target, err);
	if (S_ISDIR(item->info.st_mode))
		return mkdirat(job->state_fd, target, 0755) < 0 && errno != EEXIST
			       ? error_set(err, errno, "cannot copy %s", item->path)
			       : 1;

	/* A hook may be a symlink. No part is copied as one, so no later part is put through it. */
	char text[PATH_MAX] = "";
	if (S_ISLNK(item->info.st_mode) && below[0] &&
	    (readlinkat(item->dir_fd, item->name, text, sizeof(text) - 1) < 0 ||
	     symlinkat(text, job->state_fd, target) < 0))
		return error_set(err, errno, "cannot copy %s", item->path);
	return 0;
}

static int copy_part(struct copy *copy, struct error *err)
{
	const struct git_job *const job = copy->job;
	const struct git_part *const part = copy->part;
	const char *const target = path_join(job->pool, DRAFT, part->name);
	if (path_make_parents(job->state_fd, target, 0755) < 0)
		return error_set(err, errno, "cannot make %s/%s", job->state_dir, target);
	if (part->source)
		return gitio_walk(&(struct gitio_walk){ job->pool, copy_item, copy }, AT_FDCWD,
				  part->source, err);
	if (!part->text)
		return 0;
	const struct bytes content = { (char *)part->text,
				       part->size ? part->size : strlen(part->text) };
	const struct timespec times[] = { part->time, part->time };
	if (gitio_write(job->state_fd, target, content, err) < 0)
		return -1;
	if (part->time.tv_sec && utimensat(job->state_fd, target, times, AT_SYMLINK_NOFOLLOW) < 0)
		return error_set(err, errno, "cannot set the time of %s", target);
	return 0;
}

static int give_item(void *context, const struct gitio_item *item, struct error *err)
{
	const struct stat *const owner = context;
	if (fchownat(item->dir_fd, item->name, owner->st_uid, owner->st_gid, AT_SYMLINK_NOFOLLOW) <
	    0)
		return error_set(err, errno, "cannot give %s to uid %u", item->path, owner->st_uid);
	return 1;
}

/* A root caller's jail runs as the owner of the task dir, who then needs no idmapped mount. */
static int give_to_jail(const struct git_job *job, struct error *err)
{
	struct stat task;
	if (geteuid() != 0 || stat(job->origin.task_dir, &task) < 0 || task.st_uid == 0 ||
	    gitio_walk(&(struct gitio_walk){ job->pool, give_item, &task }, job->state_fd, DRAFT,
		       err) == 0)
		return 0;
	/* EPERM and EINVAL: this root cannot change its ids either. */
	return err->code == EPERM || err->code == EINVAL ? 0 : -1;
}

int gitjob_copy(const struct git_job *job, const struct git_parts *parts, int dir_fd,
		const char *name, struct error *err)
{
	struct copy copy = { .job = job };
	int result = 0;
	if (remove_tree(job->state_fd, DRAFT) < 0 || mkdirat(job->state_fd, DRAFT, 0755) < 0)
		return error_set(err, errno, "cannot make %s/" DRAFT, job->state_dir);
	for (size_t i = 0; result == 0 && i < parts->count; i++) {
		copy.part = &parts->items[i];
		result = copy_part(&copy, err);
	}
	if (result == 0)
		result = give_to_jail(job, err);
	if (result == 0 &&
	    (remove_tree(dir_fd, name) < 0 || renameat(job->state_fd, DRAFT, dir_fd, name) < 0))
		result = error_set(err, errno, "cannot make %s below %s", name, job->state_dir);
	remove_tree(job->state_fd, DRAFT);
	return result;
}

/* Lists the refs of one of the host's git dirs. A git dir that git cannot read has none. */
static void list_start(const struct git_job *job, const char *dir, struct strings *lines)
{
	struct pool *const pool = job->pool;
	struct git_job inner = *job;
	struct git_lines refs = { 0 };
	struct bytes text;
	struct error none;
	inner.origin.own_dir = dir;
	if (gitjob_run_host(&inner, WORDS("show-ref", "--head"), 0, &text, &none) < 0)
		return;
	gitjob_split_lines(pool, text.data, &refs);
	VECTOR_EACH(ref, &refs) {
		const bool is_first =
			text_equal(ref->name, "HEAD") && text_equal(dir, job->origin.own_dir);
		VECTOR_PUSH(pool, lines,
			    pool_printf(pool, "%s %s", ref->id,
					is_first ? NOTE_FIRST_HEAD : ref->name));
		/* Only the log has the older stashes. */
		if (text_equal(ref->name, "refs/stash") &&
		    gitjob_run_host(&inner, WORDS("rev-list", "--walk-reflogs", ref->name), 0,
				    &text, &none) == 0)
			for (const char *id; (id = strsep(&text.data, "\n")) && id[0];)
				VECTOR_PUSH(pool, lines, pool_printf(pool, "%s refs/stash", id));
	}
}

static int make_git_dir(const struct git_job *job, struct error *err)
{
	struct strings lines = { 0 };
	VECTOR_EACH(dir, &job->origin.dirs)
		list_start(job, *dir, &lines);
	if (file_replace(job->pool, job->state_fd, NOTE_START,
			 text_join(job->pool, &lines, "", '\n'), err) < 0)
		return -1;
	return gitjob_copy(job, &job->origin.parts, job->state_fd, GITJOB_DIR, err);
}

const char *gitjob_hook_copy(struct pool *pool, const char *task_dir, const char *folder)
{
	/* Side by side: one inside another would be reached through what the job has written. */
	char *const name = pool_printf(pool, GITJOB_HOOKS "%s", folder + strlen(task_dir));
	for (char *slash; (slash = strchr(name, '/'));)
		*slash = ':';
	return name;
}

static int make_hook_copy(const struct git_job *job, const char *folder, struct error *err)
{
	const char *const name = gitjob_hook_copy(job->pool, job->origin.task_dir, folder);
	struct git_part whole = { .name = "", .source = folder };
	if (faccessat(job->state_fd, name, F_OK, 0) == 0)
		return 0;
	return gitjob_copy(job, &(struct git_parts){ &whole, 1, 1 }, job->state_fd, name, err);
}

struct comparison {
	const struct git_job *job;
	const char *folder, *stale;
	struct timespec copied;
};

static int compare_hook(void *context, const struct gitio_item *item, struct error *err)
{
	struct comparison *const work = context;
	const struct git_job *const job = work->job;
	const struct timespec changed = item->info.st_ctim;
	struct bytes host, copy;
	if (!S_ISREG(item->info.st_mode) || changed.tv_sec < work->copied.tv_sec ||
	    (changed.tv_sec == work->copied.tv_sec && changed.tv_nsec < work->copied.tv_nsec))
		return S_ISDIR(item->info.st_mode);
	VECTOR_EACH(hidden, &job->origin.hidden)
		if (path_within(item->path, *hidden))
			return 0;
	const char *const name =
		path_rebase(job->pool, item->path, work->folder,
			    gitjob_hook_copy(job->pool, job->origin.task_dir, work->folder));
	if (gitio_read(job->pool, item->dir_fd, item->name, &host, err) > 0 &&
	    (gitio_read(job->pool, job->state_fd, name, &copy, err) <= 0 ||
	     host.size != copy.size || memcmp(host.data, copy.data, host.size) != 0))
		work->stale = pool_strdup(job->pool, item->path + strlen(job->origin.task_dir) + 1);
	return 0;
}

int gitjob_find_stale_hook(const struct git_job *job, const char **path, struct error *err)
{
	struct stat start = { 0 };
	fstatat(job->state_fd, NOTE_START, &start, 0);
	struct comparison work = { .job = job, .stale = "", .copied = start.st_mtim };
	VECTOR_EACH(folder, &job->origin.hook_folders) {
		work.folder = *folder;
		if (gitio_walk(&(struct gitio_walk){ job->pool, compare_hook, &work }, AT_FDCWD,
			       *folder, err) < 0)
			return -1;
	}
	*path = work.stale;
	return 0;
}

int gitjob_prepare(const struct git_job *job, struct error *err)
{
	if (faccessat(job->state_fd, GITJOB_DIR, F_OK, 0) < 0 && make_git_dir(job, err) < 0)
		return error_prefix(err, "cannot copy %s for the box", job->origin.common_dir);
	VECTOR_EACH(folder, &job->origin.hook_folders)
		if (make_hook_copy(job, *folder, err) < 0)
			return error_prefix(err, "cannot copy %s for the box", *folder);
	return 0;
}
