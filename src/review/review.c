#include "review/review.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/packet.h"
#include "base/process.h"
#include "base/text.h"
#include "layers/layer.h"
#include "plan/idmap.h"
#include "review/apply.h"
#include "review/journal.h"
#include "review/notice.h"
#include "review/outside.h"
#include "review/patch.h"
#include "review/settle.h"

enum {
	UNUSED_PATIENCE_MS = 10000
};

struct job {
	int (*run)(const struct trees *trees, struct job *job);
	/* If set, the parent calls it while the job runs. */
	void (*attend)(struct job *shared);
	struct apply apply;
	const struct patch_request *diff;
	int parent_fd, signals_fd; /* for attend_apply() */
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
	if (pid > 0 && job->attend)
		job->attend(shared);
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
	if (journal_note_start(trees, &job->error) < 0)
		return -1;
	/* The older moment is safe, so a full disk need not keep the box from being cleaned. */
	struct notice notice = { .is_start = true, .view_fd = -1, .inotify_fd = -1 };
	return notice_changes(trees, &notice, &job->error) < 0 &&
			       !((job->error.code == ENOSPC || job->error.code == EDQUOT) &&
				 has_in_layer(trees->policy, BASES_FILE))
		       ? error_prefix(&job->error, "%s", path)
		       : 0;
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

static int clear_layer(const struct trees *trees, struct job *job)
{
	return settle_all(trees, &job->error);
}

/* For an apply that had written everything, and was cut off as it emptied the layer. */
static int finish_clearing(const struct policy *policy, struct error *err)
{
	return has_in_layer(policy, LAYER_UPPER)
		       ? 0
		       : run_as_owner(policy, JOURNAL_FILE, &(struct job){ .run = clear_layer },
				      err);
}

int review_prepare(const struct policy *policy, struct error *err)
{
	if (policy->fs.task.value == TASK_REVIEW && !has_in_layer(policy, LAYER_UPPER) &&
	    (finish_clearing(policy, err) < 0 || make_layer(policy, err) < 0))
		return -1;
	return run_as_owner(policy, LAYER_UPPER, &(struct job){ .run = note_start }, err);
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
	return find(trees, &changes, &job->error) < 0
		       ? -1
		       : patch_show(trees, &changes, job->diff, &job->error);
}

int review_diff(const struct policy *policy, const struct patch_request *request, struct error *err)
{
	return run_as_owner(policy, LAYER_UPPER,
			    &(struct job){ .run = print_changes, .diff = request }, err);
}

static int check_changes(const struct trees *trees, struct job *job)
{
	return apply_check(trees, &job->apply.request, &job->error);
}

int review_check(const struct policy *policy, const struct apply_request *request,
		 struct error *err)
{
	return run_as_owner(policy, LAYER_UPPER,
			    &(struct job){ .run = check_changes, .apply.request = *request }, err);
}

static int apply_changes(const struct trees *trees, struct job *job)
{
	return apply_all(trees, &job->apply, &job->error);
}

/* Does for the child what it cannot do in its namespace, and tells it of a signal to stop. */
static void attend_apply(struct job *shared)
{
	struct pollfd fds[] = { { shared->parent_fd, POLLIN, 0 },
				{ shared->signals_fd, POLLIN, 0 } };
	struct signalfd_siginfo pending;
	close(shared->apply.outside_fd);
	while (TEMP_FAILURE_RETRY(poll(fds, ARRAY_SIZE(fds), -1)) > 0) {
		if (fds[1].revents && read(shared->signals_fd, &pending, sizeof(pending)) > 0)
			shared->apply.is_cancelled = true;
		if (fds[0].revents && !outside_serve(shared->parent_fd))
			break;
	}
	shutdown(shared->parent_fd, SHUT_RDWR);
}

/* So that an apply that is cancelled stops between two files, clears up, and says how far it got.
 */
static int catch_endings(sigset_t *before)
{
	static const int numbers[] = { SIGINT, SIGTERM, SIGHUP };
	struct sigaction action;
	sigset_t endings;
	sigemptyset(&endings);
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		if (sigaction(numbers[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
			sigaddset(&endings, numbers[i]);
	sigprocmask(SIG_BLOCK, &endings, before);
	return signalfd(-1, &endings, SFD_NONBLOCK | SFD_CLOEXEC);
}

int review_apply(const struct policy *policy, const struct apply_request *request, uint64_t *count,
		 struct error *err)
{
	int ends[2];
	sigset_t before;
	*count = 0;
	if (!has_in_layer(policy, LAYER_UPPER))
		return request->paths.count && !has_in_layer(policy, JOURNAL_FILE)
			       ? error_set(err, 0, "the box holds no changes")
			       : finish_clearing(policy, err);
	if (packet_pair(ends, err) < 0)
		return -1;
	AUTO_CLOSE int parent_fd = ends[0];
	AUTO_CLOSE int signals_fd = catch_endings(&before);
	struct job job = { .run = apply_changes,
			   .attend = attend_apply,
			   .apply = { .request = *request, .outside_fd = ends[1] },
			   .parent_fd = parent_fd,
			   .signals_fd = signals_fd };
	const int result = run_as_owner(policy, LAYER_UPPER, &job, err);
	sigprocmask(SIG_SETMASK, &before, NULL);
	*count = job.apply.count;
	return result;
}

bool review_has_layer(const struct policy *policy)
{
	return has_in_layer(policy, LAYER_UPPER);
}

bool review_is_cut_off(const struct policy *policy)
{
	return policy->box_dir && has_in_layer(policy, JOURNAL_FILE) &&
	       has_in_layer(policy, LAYER_UPPER);
}

static int clear_stages(const struct trees *trees, struct job *job)
{
	const struct journal journal = journal_read(trees);
	job->count = journal_clear_stages(trees, &journal);
	return 0;
}

void review_abandon(const struct policy *policy)
{
	AUTO_POOL struct pool pool = { 0 };
	struct job job = { .run = clear_stages };
	struct error ignored;
	if (!review_is_cut_off(policy))
		return;
	run_as_owner(policy, JOURNAL_FILE, &job, &ignored);
	fprintf(stderr, "sbxrun: an apply of this box was cut off; what it wrote to %s stays%s\n",
		text_escape(&pool, policy->task_dir),
		job.count ? ", but its temporary " CHANGES_STAGE_PREFIX "* folders were removed"
			  : "");
}
