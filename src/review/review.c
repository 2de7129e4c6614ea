#include "review/review.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/signalfd.h>

#include "base/cleanup.h"
#include "base/packet.h"
#include "base/text.h"
#include "layers/journal.h"
#include "layers/layer.h"
#include "policy/place.h"
#include "review/jobs.h"
#include "review/shown.h"

enum {
	UNUSED_PATIENCE_MS = 10000,
	LIST_BYTES_MAX = 1 << 30,
};

static const char *layer_path(struct pool *pool, const struct policy *policy)
{
	return path_join(pool, policy->box_dir, LAYER_DIR);
}

static bool has_in_layer(const struct policy *policy, const char *name)
{
	AUTO_POOL struct pool pool = { 0 };
	return access(path_join(&pool, layer_path(&pool, policy), name), F_OK) == 0 ||
	       errno != ENOENT;
}

/* Waits until no earlier jail has the layer mounted. */
static int wait_unused(const struct policy *policy, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *const path = layer_path(&pool, policy);
	AUTO_CLOSE int fd = path_open_exact(AT_FDCWD, path, O_PATH | O_DIRECTORY);
	return fd < 0 ? error_set(err, errno, "cannot open %s", path)
		      : layer_wait_unused(fd, UNUSED_PATIENCE_MS, err);
}

/*
 * Finds git for a job, and lets the worker read what git needs to start. A git that is not the
 * system's may have its libraries anywhere in its installation, such as /nix or ~/miniconda3. That
 * is taken to be the highest folder above it that does not hold the home folder.
 */
static int add_git(struct pool *pool, struct broker *broker, struct strings *readable,
		   struct error *err)
{
	static const char *const system[] = { "/usr",	     "/bin", "/lib",
					      "/lib64",	     "/opt", "/etc/ld.so.cache",
					      "/dev/urandom" };
	struct git_program *const git = pool_alloc(pool, sizeof(*git));
	struct git_folder *const task = pool_alloc(pool, sizeof(*task));
	struct resolved program;
	if (git_find(pool, broker->policy, git, err) < 0 ||
	    path_resolve(pool, git->path, &program, err) < 0)
		return -1;
	broker->git = git;
	broker->task =
		git_folder_open(pool, git, broker->policy->task_dir, task, err) < 0 ? NULL : task;

	const char *installation = program.path;
	while (!place_holds_home(pool, path_parent(pool, installation)))
		installation = path_parent(pool, installation);
	VECTOR_PUSH(pool, readable, installation);
	for (size_t i = 0; i < ARRAY_SIZE(system); i++)
		VECTOR_PUSH(pool, readable, system[i]);
	return 0;
}

/* Answers the worker's requests until it ends. A signal on `signals_fd` asks it to stop. */
static void serve(const struct broker *broker, int socket_fd, int signals_fd, struct worker *worker)
{
	struct pollfd fds[] = { { socket_fd, POLLIN, 0 }, { signals_fd, POLLIN, 0 } };
	struct signalfd_siginfo pending;
	while (TEMP_FAILURE_RETRY(poll(fds, ARRAY_SIZE(fds), -1)) > 0) {
		if (fds[1].revents && read(signals_fd, &pending, sizeof(pending)) > 0)
			worker->shared->is_cancelled = true;
		if (fds[0].revents && !broker_serve(broker, socket_fd))
			return;
	}
}

/* Runs a job in a worker with the rights that the job names. `signals_fd` may be -1. */
static int run_job(const struct policy *policy, struct job *job, int signals_fd, uint64_t *count,
		   struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	struct strings readable = { 0 };
	int ends[2];
	job->broker.policy = policy;
	VECTOR_PUSH(&pool, &readable, layer_path(&pool, policy));
	VECTOR_PUSH(&pool, &readable, policy->task_dir);
	if ((job->runs_git && add_git(&pool, &job->broker, &readable, err) < 0) ||
	    packet_pair(ends, err) < 0)
		return -1;
	AUTO_CLOSE int socket_fd = ends[0];
	AUTO_CLOSE int worker_fd = job->broker.worker_fd = ends[1];

	struct worker worker = {
		.run = job_main,
		.context = job,
		.confinement = { .readable = readable,
				 .state_dir = job->writes_layer ? layer_path(&pool, policy) : NULL,
				 .task_dir = job->writes_task_dir ? policy->task_dir : NULL,
				 .runs_programs = job->runs_git,
				 .sets_attributes = job->sets_attributes },
		.fds = { worker_fd, job->out_fd },
	};
	if (worker_start(&worker, err) < 0)
		return -1;
	fd_close(&worker_fd);
	serve(&job->broker, socket_fd, signals_fd, &worker);
	fd_close(&socket_fd);
	return worker_wait(&worker, count, err);
}

bool review_has_layer(const struct policy *policy)
{
	return has_in_layer(policy, LAYER_UPPER);
}

int review_prepare(const struct policy *policy, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	struct job job = { .run = job_prepare, .writes_layer = true, .sets_attributes = true };
	if (policy->fs.task.value != TASK_REVIEW && !review_has_layer(policy))
		return 0;
	const char *const path = layer_path(&pool, policy);
	if (mkdir(path, 0700) < 0 && errno != EEXIST)
		return error_set(err, errno, "cannot make %s", path);
	return wait_unused(policy, err) < 0 ? -1 : run_job(policy, &job, -1, NULL, err);
}

int review_count(const struct policy *policy, uint64_t *count, struct error *err)
{
	struct job job = { .run = job_count };
	*count = 0;
	return review_has_layer(policy) ? run_job(policy, &job, -1, count, err) : 0;
}

int review_list(struct pool *pool, const struct policy *policy, struct held_files *held,
		struct error *err)
{
	AUTO_CLOSE int fd = memfd_create("files", MFD_CLOEXEC);
	struct job job = { .run = job_list, .out_fd = fd };
	struct strings lines = { 0 };
	struct bytes text;
	if (fd < 0)
		return error_set(err, errno, "cannot list the held changes");
	if ((review_has_layer(policy) && run_job(policy, &job, -1, NULL, err) < 0) ||
	    file_read_fd(pool, fd, "the list of held changes", LIST_BYTES_MAX, &text, err) < 0)
		return -1;
	*held = (struct held_files){ 0 };
	const struct strings records = text_split(pool, text);
	VECTOR_EACH(record, &records)
		if (**record == LISTED_CHANGED)
			VECTOR_PUSH(pool, &held->changed, *record + 1);
		else if (**record == LISTED_WRITTEN)
			VECTOR_PUSH(pool, &held->written, *record + 1);
		else if (**record == LISTED_FINGERPRINT)
			VECTOR_PUSH(pool, &lines, *record + 1);
	held->fingerprint = text_join(pool, &lines, "", '\n').data;
	return 0;
}

int review_diff(const struct policy *policy, const struct patch_request *request, struct error *err)
{
	struct job job = { .run = job_diff,
			   .writes_layer = true,
			   .runs_git = true,
			   .diff = *request,
			   .out_fd = request->out_fd };
	return review_has_layer(policy) ? run_job(policy, &job, -1, NULL, err) : 0;
}

/* A job of its own, so that the worker of an apply never has to run git. */
static int convert_shown(const struct policy *policy, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	struct job job = { .run = job_convert_shown, .writes_layer = true, .runs_git = true };
	return shown_is_old_format(AT_FDCWD,
				   path_join(&pool, layer_path(&pool, policy), LAYER_SHOWN))
		       ? run_job(policy, &job, -1, NULL, err)
		       : 0;
}

int review_check(const struct policy *policy, const struct apply_request *request,
		 struct error *err)
{
	struct job job = { .run = job_check,
			   .paths = request->paths,
			   .overwrites = request->overwrites };
	if (!review_has_layer(policy))
		return 0;
	return convert_shown(policy, err) < 0 ? -1 : run_job(policy, &job, -1, NULL, err);
}

/*
 * Blocks the signals that would end the command, and returns a signalfd for them. An apply that is
 * cancelled can then stop between two files, remove its stages, and say how far it got.
 */
static int catch_signals(sigset_t *before)
{
	static const int numbers[] = { SIGINT, SIGTERM, SIGHUP };
	struct sigaction action;
	sigset_t caught;
	sigemptyset(&caught);
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		if (sigaction(numbers[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
			sigaddset(&caught, numbers[i]);
	sigprocmask(SIG_BLOCK, &caught, before);
	return signalfd(-1, &caught, SFD_NONBLOCK | SFD_CLOEXEC);
}

int review_apply(const struct policy *policy, const struct apply_request *request, uint64_t *count,
		 struct error *err)
{
	struct job job = { .run = job_clear_layer, .writes_layer = true, .sets_attributes = true };
	*count = 0;
	if (!review_has_layer(policy) && has_in_layer(policy, JOURNAL_FILE))
		return run_job(policy, &job, -1, NULL, err);
	if (!review_has_layer(policy))
		return request->paths.count ? error_set(err, 0, "the box holds no changes") : 0;
	if (wait_unused(policy, err) < 0 || convert_shown(policy, err) < 0)
		return -1;

	job.run = job_apply;
	job.writes_task_dir = true;
	job.paths = request->paths;
	job.overwrites = request->overwrites;
	job.broker.before_writing = request->before_writing;
	job.broker.context = request->context;
	sigset_t before;
	AUTO_CLOSE int signals_fd = catch_signals(&before);
	const int result = run_job(policy, &job, signals_fd, count, err);
	sigprocmask(SIG_SETMASK, &before, NULL);
	return result;
}

bool review_is_cut_off(const struct policy *policy)
{
	return policy->box_dir && has_in_layer(policy, JOURNAL_FILE) && review_has_layer(policy);
}

void review_abandon(const struct policy *policy)
{
	AUTO_POOL struct pool pool = { 0 };
	struct job job = { .run = job_clear_stages,
			   .writes_task_dir = true,
			   .sets_attributes = true };
	uint64_t count = 0;
	struct error ignored;
	if (!review_is_cut_off(policy))
		return;
	run_job(policy, &job, -1, &count, &ignored);
	fprintf(stderr, "sbxrun: an apply of this box was cut off; what it wrote to %s stays%s\n",
		text_escape(&pool, policy->task_dir),
		count ? ", but its temporary " CHANGES_STAGE_PREFIX "* folders were removed" : "");
}
