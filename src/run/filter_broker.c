#include "run/filter_broker.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/home.h"
#include "base/packet.h"
#include "base/process.h"
#include "base/search.h"
#include "base/text.h"
#include "git/blobs.h"
#include "git/claim.h"
#include "git/scripts.h"
#include "policy/compose.h"
#include "policy/profile.h"
#include "run/capture.h"

#define ORIGIN "git's filter"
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

/* One filter on one file. */
struct filter_run {
	const struct server *server;
	const struct plan *plan; /* of the job's jail */
	const struct filter_repo *repo;
	struct blobs *blobs;
	const struct git_driver *driver;
	bool is_smudge;
	const char *path;
	struct bytes input;
};

/*
 * A process filter speaks a protocol, which is left to git. Its arguments are "clean" or "smudge",
 * the filter's name, its command, and the path. No other conversion may apply: the jail's git does
 * those.
 */
static const char process_script[] =
	"set -e\n"
	"printf '* filter=%s -text -eol -ident !working-tree-encoding\\n' \"$2\" >.gitattributes\n"
	"GIT_ALTERNATE_OBJECT_DIRECTORIES=$(git rev-parse --git-path objects)\n"
	"GIT_OBJECT_DIRECTORY=$(mktemp -d)\n"
	"export GIT_ALTERNATE_OBJECT_DIRECTORIES GIT_OBJECT_DIRECTORY\n"
	"export GIT_INDEX_FILE=\"$GIT_OBJECT_DIRECTORY/index\" GIT_CONFIG_COUNT=2\n"
	"export GIT_CONFIG_KEY_0=\"filter.$2.process\" GIT_CONFIG_VALUE_0=\"$3\"\n"
	"export GIT_CONFIG_KEY_1=\"filter.$2.required\" GIT_CONFIG_VALUE_1=true\n"
	"if [ \"$1\" = clean ]; then\n"
	"  id=$(git hash-object -w --stdin --path=\"$4\")\n"
	"  git cat-file blob \"$id\"\n"
	"else\n"
	"  id=$(git hash-object -w --stdin --no-filters)\n"
	"  git cat-file --filters --path=\"$4\" \"$id\"\n"
	"fi\n";

static void add(struct pool *pool, struct policy_list *list, const char *text)
{
	VECTOR_PUSH(pool, list, (struct policy_text){ .text = text, .origin = ORIGIN });
}

/*
 * Lets the filter read the files that its command names. One that the job can write is refused and
 * not just left out, since a pipeline could go on without it.
 */
static int grant_named_files(struct pool *pool, const struct filter_run *run, const char *command,
			     struct policy *policy, struct error *err)
{
	const struct git_filters *const filters = &run->plan->git_filters;
	struct shell_command names = scripts_read_command(pool, command);
	char program[PATH_MAX];
	if (!strchr(names.program, '/') &&
	    search_program(run->server->git.search_path, names.program, program) == 0)
		VECTOR_PUSH(pool, &names.files, program);
	VECTOR_EACH(name, &names.files) {
		const struct filter_file file =
			git_filters_find_file(pool, filters, run->repo, *name);
		if (file.is_writable)
			return error_set(
				err, 0,
				"the filter may hold a key, and its command uses a file that "
				"the jail can write; keep that file read-only with --protect");
		if (file.path && !path_within(file.path, "/usr") &&
		    !path_within(file.path, "/proc") &&
		    !path_within(file.path, run->plan->git.common_dir))
			add(pool, &policy->fs.ro,
			    file.guard && !path_within(run->repo->work_tree, file.guard)
				    ? file.guard
				    : file.path);
	}
	return 0;
}

/* Any filter might keep its key in the caller's home folder or variables. */
static void grant_home(struct pool *pool, struct policy *policy)
{
	const char *const home = home_dir(pool);
	if (home && home[1])
		VECTOR_PUSH(pool, &policy->fs.ro, (struct policy_text){ home, ORIGIN, true });
	add(pool, &policy->fs.etc, "gitconfig");
	for (char **variable = environ; *variable; variable++) {
		const char *const name = pool_strndup(pool, *variable, strcspn(*variable, "="));
		if (!text_starts(name, "GIT_") &&
		    !text_has_word("PATH HOME PWD TMPDIR TASK_DIR", name))
			add(pool, &policy->env.keep, name);
	}
}

/*
 * Refuses a command that a jail may have put into the repository's settings. Such a jail is either
 * still running, or its settings have been set aside since.
 */
static int check_author(struct pool *pool, const struct filter_run *run, const char *command,
			struct error *err)
{
	struct git_settings now;
	bool is_repository_own = false;
	VECTOR_EACH(setting, run->repo->settings)
		is_repository_own |= text_equal(setting->section, "filter") &&
				     setting->subsection &&
				     text_equal(setting->subsection, run->driver->name) &&
				     !text_has_word("system global command", setting->scope);
	if (!is_repository_own)
		return 0;
	if (claim_covers(run->plan->git.common_dir))
		return error_set(
			err, 0,
			"another jail that is running can write this repository's "
			"settings, so their filter gets no key; let it end, or stop its box");
	if (git_list_settings_of(pool, &run->server->git, run->repo->git_dir, &now, err) < 0)
		return -1;
	VECTOR_EACH(setting, &now)
		if (text_equal(setting->section, "filter") && text_equal(setting->value, command))
			return 0;
	return error_set(err, 0,
			 "the filter's command has changed since the jail started; start it again");
}

static int make_policy(struct pool *pool, const struct filter_run *run, const char *command,
		       struct policy *policy, struct error *err)
{
	const struct plan *const plan = run->plan;
	if (profile_load_defaults(pool, policy, err) < 0)
		return -1;
	policy->is_git_filter = true;
	policy->task_dir = run->repo->work_tree;
	policy->distrusted = plan->git_filters.territory;
	policy->fs.task.value = TASK_NONE;
	policy->fs.toolchains.value = TOOLCHAINS_PATH;
	policy->limits.time_ms = plan->policy->limits.time_ms;
	policy->limits.output_bytes.value = GIT_FILTERS_MAX_BYTES;
	/* A read-only folder does not keep a program from the sockets in it. */
	add(pool, &policy->syscalls.deny, "connect");
	add(pool, &policy->fs.ro, plan->git.common_dir);
	add(pool, &policy->env.set, pool_printf(pool, "GIT_DIR=%s", run->repo->git_dir));
	add(pool, &policy->env.set, pool_printf(pool, "GIT_WORK_TREE=%s", run->repo->work_tree));
	add(pool, &policy->env.set, pool_printf(pool, "PATH=%s", run->server->git.search_path));
	const bool is_git_crypt = driver_is_program(pool, run->driver, "git-crypt");
	const size_t plain_grants = policy->fs.ro.count;
	if (!is_git_crypt)
		grant_home(pool, policy);
	if (grant_named_files(pool, run, command, policy, err) < 0 ||
	    ((!is_git_crypt || policy->fs.ro.count > plain_grants) &&
	     check_author(pool, run, command, err) < 0))
		return -1;
	compose_finish(policy);
	return 0;
}

static int explain_failure(const struct capture *capture, struct error *err)
{
	if (text_has_word("refused failed limit", capture_text(capture, "outcome")))
		return error_set(err, 0, "the filter's own jail stopped it: %s",
				 capture_text(capture, "message"));
	return error_set(
		err, 0,
		"the filter ended with status %d. It runs apart from the job, with no "
		"network or work tree, and its messages are withheld since they may hold a "
		"key; run git on the host to see them",
		capture->status);
}

/*
 * Runs the filter in a new jail. It reads hostile bytes, so that jail has no network and can write
 * nothing on the host. It sees the real git dir and the home folder, where keys are kept, and
 * nothing that the job can write: in particular no work tree. The job may see an error, so that
 * never quotes the filter's command or messages.
 */
static int run_filter(struct pool *pool, const struct filter_run *run, struct bytes *result,
		      struct error *err)
{
	const struct git_driver *const driver = run->driver;
	const char *const single = driver->commands[run->is_smudge ? DRIVER_SMUDGE : DRIVER_CLEAN];
	const char *const process = driver->commands[DRIVER_PROCESS];
	const char *const command = process ? process : single;
	if (!command)
		return 0;

	/* The job chooses the path, which must not pass for an option. */
	const char *const path =
		run->path[0] == '-' ? pool_printf(pool, "./%s", run->path) : run->path;
	const char *const direction = run->is_smudge ? "smudge" : "clean";
	const char *const *const words =
		process ? WORDS("/bin/sh", "-c", process_script, "sh", direction, driver->name,
				command, path)
			: WORDS("/bin/sh", "-c", driver_expand(pool, command, path));
	struct policy policy;
	if (make_policy(pool, run, command, &policy, err) < 0)
		return -1;
	const struct request request = { .policy = &policy,
					 .style = CALL_NO_SHELL,
					 .words = words,
					 .cgroup_dir = run->server->broker->cgroup_dir };
	AUTO_CLOSE int input_fd = file_from_bytes("content", run->input);
	if (input_fd < 0)
		return error_set(err, errno, "cannot hold the content");
	AUTO_CAPTURE struct capture capture;
	if (capture_run(pool, &request, input_fd, &capture, err) < 0)
		return error_set(err, err->code, "the filter's own jail was lost");
	/* git-crypt prints all of a forged file's plain text before it fails. */
	if (capture.status != 0)
		return explain_failure(&capture, err);
	*result = capture.out;
	return 0;
}

/*
 * The innermost repository at or above a folder of the jail, or NULL. A work tree that the job has
 * added elsewhere belongs to the task dir's repository.
 */
static const struct filter_repo *find_repo(struct pool *pool, const struct plan *plan,
					   const char *dir)
{
	const char *path = plan->view.task_source;
	if (path_within(dir, plan->view.task_target))
		path = path_rebase(pool, dir, plan->view.task_target, path);
	const struct filter_repo *best = NULL;
	VECTOR_EACH(repo, &plan->git_filters.repos)
		if (path_within(path, repo->work_tree) &&
		    (!best || path_within(repo->work_tree, best->work_tree)))
			best = repo;
	return best;
}

/* A filter gets the path as %f, and may open it. */
static bool is_in_work_tree(struct pool *pool, const char *path)
{
	const char *const enclosed = pool_printf(pool, "/%s/", path);
	return !strstr(enclosed, "//") && !strstr(enclosed, "/./") && !strstr(enclosed, "/../") &&
	       !strcasestr(enclosed, "/.git/");
}

static int smudge(struct pool *pool, const struct filter_run *run, struct bytes *result,
		  struct error *err)
{
	const int kind = run->server->hides_paths ? blobs_classify(run->blobs, run->input, err)
						  : BLOB_READABLE;
	if (kind < 0)
		return -1;
	if (kind == BLOB_SECRET)
		return error_set(err, 0,
				 "its content is that of a path that is hidden from the jail");
	if (kind == BLOB_READABLE)
		return run_filter(pool, run, result, err);

	/*
	 * Unknown content is passed back only if the filter leaves it as it is. Every other outcome
	 * gives the same error, since telling a failure from a success would be a padding oracle.
	 */
	if (run_filter(pool, run, result, err) == 0 && result->size == run->input.size &&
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

static int clean(struct pool *pool, const struct filter_run *run, struct bytes *result,
		 struct error *err)
{
	if (run_filter(pool, run, result, err) < 0 ||
	    (run->server->hides_paths && refuse_guess(run->server, *result, err) < 0))
		return -1;
	/* A box may come to hide paths later, and must then still get its own blobs back. */
	if (run->server->hides_paths || run->blobs->journal)
		return blobs_admit(run->blobs, run->path, *result, err);
	return 0;
}

static int convert(struct pool *pool, const struct server *server,
		   const struct filter_request *request, struct bytes input, struct bytes *result,
		   struct error *err)
{
	const struct plan *const plan = server->broker->plan;
	const struct filter_repo *const repo = find_repo(pool, plan, request->dir);
	if (!repo || !is_in_work_tree(pool, request->path))
		return error_set(err, 0, "that is not a path in the work tree");
	const struct filter_run run = {
		.server = server,
		.plan = plan,
		.repo = repo,
		.blobs = &server->blobs[repo - plan->git_filters.repos.items],
		.driver = driver_find(&repo->drivers, request->name),
		.is_smudge = request->is_smudge,
		.path = request->path,
		.input = input
	};
	*result = input;
	/* Only another of the repositories has this filter, so the host would not apply it. */
	if (!run.driver)
		return 0;
	if (blobs_may_read(run.blobs, request->path))
		return (run.is_smudge ? smudge : clean)(pool, &run, result, err);

	/* A hidden file stays as it is stored, so that commands such as "git log -p" go on. */
	const int kind = run.is_smudge ? BLOB_SECRET : blobs_classify(run.blobs, input, err);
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
		/* Only the text is sent: behind it, `err` may hold the rest of an older one. */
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
	const char *const journal = box_dir ? path_join(pool, box_dir, JOURNAL) : NULL;
	server->blobs = pool_alloc(pool, filters->repos.count * sizeof(*server->blobs));
	server->hides_paths = filters->hidden.count || filters->hidden_patterns.count;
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
					.hidden_patterns = &filters->hidden_patterns,
					.journal = journal };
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
