#include "review/review.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>

#include "base/cleanup.h"
#include "base/process.h"
#include "jail/idmap.h"
#include "jail/layer.h"
#include "review/apply.h"
#include "review/patch.h"

enum {
	UNUSED_PATIENCE_MS = 10000
};

struct job {
	int (*run)(const struct trees *trees, struct job *job);
	bool overwrites;
	uint64_t count;
	struct error error;
};

/*
 * A jail can take the owner's own rights away from a file. In a user namespace that maps the caller
 * alone, those bits stop nothing, and nobody else's files come any nearer.
 */
static void override_own_modes(void)
{
	char users[32], groups[32];
	struct error does_without;
	snprintf(users, sizeof(users), "%u %u 1", geteuid(), geteuid());
	snprintf(groups, sizeof(groups), "%u %u 1", getegid(), getegid());
	if (geteuid() != 0 && unshare(CLONE_NEWUSER) == 0)
		idmap_write(getpid(), users, groups, true, &does_without);
}

static int run_job(const struct policy *policy, struct job *job)
{
	AUTO_POOL struct pool pool = { 0 };
	override_own_modes();
	AUTO_TREES struct trees trees;
	return trees_open(&trees, &pool, policy, &job->error) < 0 ? -1 : job->run(&trees, job);
}

static bool has_in_layer(const struct policy *policy, const char *name)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *const path = pool_printf(&pool, "%s/" LAYER_DIR "/%s", policy->box_dir, name);
	return access(path, F_OK) == 0 || errno != ENOENT;
}

/* In a child, since a user namespace cannot be left. There is nothing to do without `needed`. */
static int run_as_owner(const struct policy *policy, const char *needed, struct job *job,
			struct error *err)
{
	if (!has_in_layer(policy, needed))
		return 0;
	struct job *const shared =
		mmap(NULL, sizeof(*job), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (shared == MAP_FAILED)
		return error_set(err, errno, "cannot read the held changes");
	*shared = *job;
	const pid_t pid = process_fork_bound();
	if (pid == 0)
		_exit(run_job(policy, shared) < 0);
	const int status = pid < 0 ? -1 : process_reap(pid);
	*job = *shared;
	munmap(shared, sizeof(*job));
	*err = job->error;
	if (status == 0 || (status > 0 && process_shell_status(status) == 1))
		return status ? -1 : 0;
	return status < 0 ? error_set(err, errno, "cannot read the held changes")
			  : error_set(err, 0, "the work on the held changes ended with status %d",
				      process_shell_status(status));
}

static int note_start(const struct trees *trees, struct job *job)
{
	struct stat task;
	const char *const path = path_join(trees->pool, trees->policy->box_dir, LAYER_DIR);
	if (fstat(trees->host_fd, &task) < 0)
		return error_set(&job->error, errno, "cannot examine the task dir");
	if (layer_wait_unused(trees->layer_fd, UNUSED_PATIENCE_MS, &job->error) < 0 ||
	    layer_make(trees->layer_fd, path, &task, &job->error) < 0)
		return -1;
	return bases_update(trees, true, &job->error);
}

static int make_layer(const struct policy *policy, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	struct stat task;
	const char *const path = path_join(&pool, policy->box_dir, LAYER_DIR);
	if (stat(policy->task_dir, &task) < 0)
		return error_set(err, errno, "cannot use the task dir %s", policy->task_dir);
	AUTO_CLOSE int fd = mkdir(path, 0700) < 0 && errno != EEXIST
				    ? -1
				    : path_open_exact(AT_FDCWD, path, O_RDONLY | O_DIRECTORY);
	return fd < 0 ? error_set(err, errno, "cannot make %s", path)
		      : layer_make(fd, path, &task, err);
}

int review_prepare(const struct policy *policy, struct error *err)
{
	if (policy->fs.task.value == TASK_REVIEW && !has_in_layer(policy, LAYER_UPPER) &&
	    make_layer(policy, err) < 0)
		return -1;
	return run_as_owner(policy, LAYER_UPPER, &(struct job){ .run = note_start }, err);
}

int review_checkpoint(const struct policy *policy, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	if (policy->fs.task.value != TASK_REVIEW)
		return 0;
	AUTO_TREES struct trees trees;
	const int found = trees_open(&trees, &pool, policy, err);
	return found <= 0 ? found : bases_update(&trees, false, err);
}

static int find(const struct trees *trees, struct changes *changes, struct error *err)
{
	struct bases bases;
	return bases_read(trees, &bases, err) < 0 ? -1 : changes_find(trees, &bases, changes, err);
}

static int count_changes(const struct trees *trees, struct job *job)
{
	struct changes changes = { 0 };
	const int result = find(trees, &changes, &job->error);
	job->count = changes.count;
	return result;
}

int review_count(const struct policy *policy, uint64_t *count, struct error *err)
{
	struct job job = { .run = count_changes };
	const int result = run_as_owner(policy, LAYER_UPPER, &job, err);
	*count = job.count;
	return result;
}

static int print_changes(const struct trees *trees, struct job *job)
{
	struct changes changes;
	const int too_large = find(trees, &changes, &job->error) < 0
				      ? -1
				      : patch_show(trees, &changes, &job->error);
	job->count = too_large > 0;
	return too_large < 0 ? -1 : 0;
}

int review_diff(const struct policy *policy, int *patch_fd, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	struct job job = { .run = print_changes };
	*patch_fd = -1;
	if (!has_in_layer(policy, LAYER_UPPER))
		return 0;
	if (run_as_owner(policy, LAYER_UPPER, &job, err) < 0)
		return -1;
	*patch_fd = trees_open_file(
		AT_FDCWD, path_join(&pool, policy->box_dir, LAYER_DIR "/" PATCH_SHOWN), err);
	if (*patch_fd >= 0 && job.count)
		return error_set(err, 0,
				 "the patch lacks the files of over %d MiB, which it names; box "
				 "apply can still write them",
				 PATCH_FILE_MIB_MAX);
	return *patch_fd < 0 ? -1 : 0;
}

static int check_changes(const struct trees *trees, struct job *job)
{
	struct changes changes;
	return apply_check(trees, job->overwrites, &changes, &job->error);
}

int review_check(const struct policy *policy, bool overwrites, struct error *err)
{
	return run_as_owner(policy, LAYER_UPPER,
			    &(struct job){ .run = check_changes, .overwrites = overwrites }, err);
}

static int apply_changes(const struct trees *trees, struct job *job)
{
	return apply_all(trees, job->overwrites, &job->count, &job->error);
}

int review_apply(const struct policy *policy, bool overwrites, uint64_t *count, struct error *err)
{
	struct job job = { .run = apply_changes, .overwrites = overwrites };
	const int result = run_as_owner(policy, LAYER_UPPER, &job, err);
	*count = job.count;
	return result;
}

static int resume(const struct trees *trees, struct job *job)
{
	return apply_resume(trees, &job->error);
}

int review_recover(const struct policy *policy, struct error *err)
{
	if (run_as_owner(policy, APPLY_JOURNAL, &(struct job){ .run = resume }, err) < 0)
		return error_prefix(err, "an apply was cut off and cannot be finished");
	return 0;
}
