#include "layers/worker.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "base/cleanup.h"
#include "base/process.h"
#include "base/remove.h"

static int become_worker(const struct worker *worker)
{
	struct error *const err = &worker->shared->error;
	int kept[] = { STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, worker->fds[0], worker->fds[1] };
	const int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
	if (null_fd < 0 || dup2(null_fd, STDIN_FILENO) < 0 || dup2(null_fd, STDOUT_FILENO) < 0 ||
	    process_close_others(kept, ARRAY_SIZE(kept)) < 0)
		return error_set(err, errno, "cannot close descriptors to read a jail's files");
	if (confine_self(&worker->confinement, err) < 0)
		return -1;
	return worker->run(worker->context, worker->shared);
}

int worker_start(struct worker *worker, struct error *err)
{
	worker->shared = mmap(NULL, sizeof(*worker->shared), PROT_READ | PROT_WRITE,
			      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	worker->pid = worker->shared == MAP_FAILED ? -1 : process_fork_bound();
	if (worker->pid == 0)
		_exit(become_worker(worker) < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
	if (worker->pid > 0)
		return 0;
	error_format(err, errno, "cannot start a process to read a jail's files");
	if (worker->shared != MAP_FAILED)
		munmap(worker->shared, sizeof(*worker->shared));
	return -1;
}

int worker_wait(struct worker *worker, uint64_t *count, struct error *err)
{
	const int status = process_reap(worker->pid);
	if (status < 0) {
		error_format(err, errno, "cannot wait for the work on the held changes");
	} else if (process_shell_status(status) == EXIT_FAILURE) {
		*err = worker->shared->error;
		error_sanitize(err);
	} else if (status != 0) {
		error_format(err, 0, "the work on the held changes ended with status %d",
			     process_shell_status(status));
	}
	if (count)
		*count = worker->shared->count;
	munmap(worker->shared, sizeof(*worker->shared));
	return status == 0 ? 0 : -1;
}

static int empty_folder(void *context, struct worker_shared *shared)
{
	const char *const path = ((const struct worker *)context)->confinement.state_dir;
	return remove_contents(AT_FDCWD, path) < 0
		       ? error_set(&shared->error, errno, "cannot empty %s", path)
		       : 0;
}

int worker_remove_folder(const char *path, struct error *err)
{
	struct worker worker = { .run = empty_folder,
				 .context = &worker,
				 .confinement = { .state_dir = path, .sets_attributes = true } };
	if (worker_start(&worker, err) < 0 || worker_wait(&worker, NULL, err) < 0)
		return -1;
	/* To remove the folder itself, the worker would need the right to remove its siblings. */
	return rmdir(path) < 0 ? error_set(err, errno, "cannot remove %s", path) : 0;
}
