#include "run/filter_broker.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/packet.h"
#include "base/process.h"
#include "base/text.h"
#include "git/blobs.h"
#include "run/filter_jail.h"

/* In a box's state folder: the blobs that filters have made for it. */
#define JOURNAL "git-filtered"

enum {
	/* A client sends its request as soon as it has connected. */
	PATIENCE_SECONDS = 20
};

struct server {
	struct pool pool;
	const struct filter_broker *broker;
	struct git_program git;
	struct blobs *blobs; /* for each repository */
	bool hides_paths;    /* if not, whatever the key opens is the jail's to read */
};

/* The innermost repository at or above a host path, or NULL. */
static const struct filter_repo *find_repo_at(const struct git_filters *filters, const char *path)
{
	const struct filter_repo *best = NULL;
	VECTOR_EACH(repo, &filters->repos)
		if (path_within(path, repo->work_tree) &&
		    (!best || path_within(repo->work_tree, best->work_tree)))
			best = repo;
	return best;
}

/* A work tree that the job has added elsewhere belongs to the task dir's repository. */
static const struct filter_repo *find_repo(struct pool *pool, const struct plan *plan,
					   const char *dir)
{
	const struct view *const view = &plan->view;
	return find_repo_at(&plan->git_filters,
			    path_within(dir, view->task_target)
				    ? path_rebase(pool, dir, view->task_target, view->task_source)
				    : view->task_source);
}

/* A filter gets the path as %f, and may open it. */
static bool is_in_work_tree(struct pool *pool, const char *path)
{
	const char *const enclosed = pool_printf(pool, "/%s/", path);
	return !strstr(enclosed, "//") && !strstr(enclosed, "/./") && !strstr(enclosed, "/../") &&
	       !strcasestr(enclosed, "/.git/");
}

static int smudge(struct pool *pool, const struct server *server, struct blobs *blobs,
		  const struct filter_run *run, struct bytes *result, struct error *err)
{
	const int kind =
		server->hides_paths ? blobs_classify(blobs, run->input, err) : BLOB_READABLE;
	if (kind < 0)
		return -1;
	if (kind == BLOB_SECRET)
		return error_set(err, 0,
				 "its content is that of a path that is hidden from the jail");
	if (kind == BLOB_READABLE)
		return filter_jail_run(pool, run, result, err);

	/*
	 * Unknown content is passed back only if the filter leaves it as it is. Every other outcome
	 * gives the same error, since telling a failure from a success would be a padding oracle.
	 */
	if (filter_jail_run(pool, run, result, err) == 0 && result->size == run->input.size &&
	    memcmp(result->data, run->input.data, result->size) == 0)
		return 0;
	return error_set(err, 0,
			 "while paths are hidden, a filter decodes only what this jail has stored "
			 "and what the host's repository has at a readable path");
}

/*
 * Equal content gives equal blobs, so the jail could test guesses at a hidden file. To refuse only
 * the right guess would confirm it, so every guess of that size is refused; the jail knows the size
 * already. All repositories are checked, since they may share a key.
 */
static int refuse_guess(const struct server *server, struct bytes result, struct error *err)
{
	bool is_guess = false;
	for (size_t i = 0; i < server->broker->plan->git_filters.repos.count; i++) {
		const int kind = blobs_classify(&server->blobs[i], result, err);
		if (kind < 0 || kind == BLOB_READABLE)
			return kind < 0 ? -1 : 0;
		is_guess |= blobs_has_secret_of_size(&server->blobs[i], result.size);
	}
	return is_guess ? error_set(err, 0,
				    "it has the size of a hidden file, whose content could be "
				    "guessed by comparing the two; make it longer or shorter")
			: 0;
}

static int clean(struct pool *pool, const struct server *server, struct blobs *blobs,
		 const struct filter_run *run, struct bytes *result, struct error *err)
{
	if (filter_jail_run(pool, run, result, err) < 0 ||
	    (server->hides_paths && refuse_guess(server, *result, err) < 0))
		return -1;
	/* A box may come to hide paths later, and must then still get its own blobs back. */
	return server->hides_paths || blobs->journal ? blobs_admit(blobs, run->path, *result, err)
						     : 0;
}

static int convert(struct pool *pool, const struct server *server,
		   const struct filter_request *request, struct bytes input, struct bytes *result,
		   struct error *err)
{
	const struct plan *const plan = server->broker->plan;
	const struct filter_repo *const repo = find_repo(pool, plan, request->dir);
	if (!repo || !is_in_work_tree(pool, request->path))
		return error_set(err, 0, "that is not a path in the work tree");
	struct blobs *const blobs = &server->blobs[repo - plan->git_filters.repos.items];
	const struct filter_run run = { .plan = plan,
					.cgroup_dir = server->broker->cgroup_dir,
					.git = &server->git,
					.repo = repo,
					.driver = driver_find(&repo->drivers, request->name),
					.is_smudge = request->is_smudge,
					.path = request->path,
					.input = input };
	*result = input;
	/* Only another of the repositories has this filter, so the host would not apply it. */
	if (!run.driver)
		return 0;
	if (blobs_may_read(blobs, request->path))
		return (run.is_smudge ? smudge : clean)(pool, server, blobs, &run, result, err);

	/* A hidden file stays as it is stored, so that commands such as "git log -p" go on. */
	const int kind = run.is_smudge ? BLOB_SECRET : blobs_classify(blobs, input, err);
	if (kind == BLOB_UNKNOWN)
		return error_set(err, 0, "that path is hidden from the jail");
	return kind < 0 ? -1 : 0;
}

static int receive(struct pool *pool, int fd, struct filter_request *request, struct bytes *input,
		   struct error *err)
{
	const struct timeval patience = { .tv_sec = PATIENCE_SECONDS };
	struct packet_fds fds = { .count = 0 };
	if (setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) < 0)
		return error_set(err, errno, "cannot wait for the request");
	/* Only a file in memory has seals, and reading one never blocks. */
	const bool is_sound = packet_receive(fd, request, sizeof(*request), &fds, err) > 0 &&
			      fds.count == 1 && fcntl(fds.fds[0], F_GET_SEALS) >= 0 &&
			      memchr(request->name, '\0', sizeof(request->name)) &&
			      memchr(request->dir, '\0', sizeof(request->dir)) &&
			      memchr(request->path, '\0', sizeof(request->path));
	const int result = is_sound ? file_read_fd(pool, fds.fds[0], "the content",
						   GIT_FILTERS_MAX_BYTES, input, err)
				    : error_set(err, 0, "the request is malformed");
	packet_close_fds(&fds);
	return result;
}

static void answer(struct server *server, int fd)
{
	AUTO_POOL struct pool pool = { 0 };
	struct filter_request request;
	struct bytes input, result;
	struct error err = { 0 }, reply = { 0 };
	AUTO_CLOSE int result_fd = -1;
	if (receive(&pool, fd, &request, &input, &err) < 0 ||
	    (!server->git.path &&
	     git_find(&server->pool, server->broker->plan->policy, &server->git, &err) < 0) ||
	    convert(&pool, server, &request, input, &result, &err) < 0)
		/* Only the text is sent, since behind it `err` may hold the rest of an older one.
		 */
		error_format(&reply, 0, "%s", err.text);
	else if ((result_fd = file_from_bytes("result", result)) < 0)
		error_format(&reply, errno, "cannot hold the result");
	packet_send(fd, &reply, sizeof(reply),
		    result_fd < 0 ? NULL : &(struct packet_fds){ { result_fd }, 1 }, &err);
}

static void open_server(struct server *server)
{
	struct pool *const pool = &server->pool;
	const struct plan *const plan = server->broker->plan;
	const struct git_filters *const filters = &plan->git_filters;
	const char *const box_dir = plan->policy->box_dir;
	server->blobs = pool_alloc(pool, filters->repos.count * sizeof(*server->blobs));
	server->hides_paths = filters->hidden.count;
	VECTOR_EACH(repo, &filters->repos) {
		server->hides_paths |= !path_within(repo->work_tree, plan->view.task_source);
		server->blobs[repo - filters->repos.items] =
			(struct blobs){ .pool = pool,
					.git = &server->git,
					.git_dir = repo->git_dir,
					.work_tree = repo->work_tree,
					.is_sha256 = gitconfig_is_sha256(repo->settings),
					.readable = plan->view.task_source,
					.hidden = &filters->hidden,
					.journal = box_dir ? path_join(pool, box_dir, JOURNAL)
							   : NULL };
	}
}

static int serve(const struct filter_broker *broker)
{
	struct server server = { .broker = broker };
	/* A filter must not get the caller's terminal or pipes. */
	if (setsid() < 0 || process_close_others((int[]){ broker->socket_fd }, 1) < 0)
		return EXIT_REFUSED;
	for (int fd = 0; fd < 3; fd++)
		if (open("/dev/null", O_RDWR | O_CLOEXEC) != fd)
			return EXIT_REFUSED;
	environ = (char **)broker->environment.items;
	open_server(&server);
	for (;;) {
		AUTO_CLOSE int fd = accept4(broker->socket_fd, NULL, NULL, SOCK_CLOEXEC);
		if (fd >= 0)
			answer(&server, fd);
		else if (errno != EINTR && errno != ECONNABORTED)
			return EXIT_REFUSED;
	}
}

void filter_broker_prepare(struct pool *pool, struct filter_broker *broker, struct plan *plan,
			   const char *cgroup_dir)
{
	*broker = (struct filter_broker){ .plan = plan,
					  .cgroup_dir = cgroup_dir,
					  .socket_fd = fd_take(&plan->git_filters.socket_fd) };
	if (broker->socket_fd < 0)
		return;
	/* A copy, since a box's supervisor wipes the original. */
	for (char **variable = environ; *variable; variable++)
		VECTOR_PUSH(pool, &broker->environment, pool_strdup(pool, *variable));
	VECTOR_PUSH(pool, &broker->environment, NULL);
}

void filter_broker_start(struct filter_broker *broker)
{
	const pid_t pid = process_fork_bound();
	if (pid == 0)
		_exit(serve(broker));
	broker->pid = pid < 0 ? 0 : pid;
	fd_close(&broker->socket_fd);
}

void filter_broker_stop(struct filter_broker *broker)
{
	fd_close(&broker->socket_fd);
	if (!broker->pid)
		return;
	kill(broker->pid, SIGKILL);
	process_reap(broker->pid);
	broker->pid = 0;
}
