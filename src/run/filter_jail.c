#include "run/filter_jail.h"

#include "base/cleanup.h"
#include "base/home.h"
#include "base/search.h"
#include "base/text.h"
#include "git/claim.h"
#include "git/scripts.h"
#include "plan/environment.h"
#include "policy/compose.h"
#include "policy/profile.h"
#include "run/capture.h"

#define ORIGIN "git's filter"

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
	    search_program(run->git->search_path, names.program, program) == 0)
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
		    !path_within(file.path, filters->common_dir))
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

static bool is_repository_own(const struct filter_run *run)
{
	VECTOR_EACH(setting, run->repo->settings)
		if (text_equal(setting->section, "filter") && setting->subsection &&
		    text_equal(setting->subsection, run->driver->name) &&
		    !text_has_word("system global command", setting->scope))
			return true;
	return false;
}

/*
 * Refuses a command that a jail may have put into the repository's settings. Such a jail is either
 * still running, or its settings have been set aside since.
 */
static int check_author(struct pool *pool, const struct filter_run *run, const char *command,
			struct error *err)
{
	struct git_settings now;
	if (!is_repository_own(run))
		return 0;
	if (claim_covers(run->plan->git_filters.common_dir))
		return error_set(
			err, 0,
			"another jail that is running can write this repository's "
			"settings, so their filter gets no key; let it end, or stop its box");
	if (git_list_settings_of(pool, run->git, run->repo->git_dir, &now, err) < 0)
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
	add(pool, &policy->fs.ro, plan->git_filters.common_dir);
	add(pool, &policy->env.set, pool_printf(pool, "GIT_DIR=%s", run->repo->git_dir));
	add(pool, &policy->env.set, pool_printf(pool, "GIT_WORK_TREE=%s", run->repo->work_tree));
	add(pool, &policy->env.set, pool_printf(pool, "PATH=%s", run->git->search_path));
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

int filter_jail_run(struct pool *pool, const struct filter_run *run, struct bytes *result,
		    struct error *err)
{
	const struct git_driver *const driver = run->driver;
	const char *const single = driver->commands[run->is_smudge ? DRIVER_SMUDGE : DRIVER_CLEAN];
	const char *const process = driver->commands[DRIVER_PROCESS];
	const char *const command = process ? process : single;
	*result = run->input;
	if (!command)
		return 0;

	/* The job chooses the path, which must not pass for an option. */
	const char *const path =
		run->path[0] == '-' ? pool_printf(pool, "./%s", run->path) : run->path;
	const char *const words[] = { "/bin/sh",
				      "-c",
				      process ? process_script : driver_expand(pool, command, path),
				      process ? "sh" : NULL,
				      run->is_smudge ? "smudge" : "clean",
				      driver->name,
				      command,
				      path,
				      NULL };
	struct policy policy;
	if (make_policy(pool, run, command, &policy, err) < 0)
		return -1;
	const struct request request = { .policy = &policy,
					 .style = CALL_NO_SHELL,
					 .words = words,
					 .cgroup_dir = run->cgroup_dir };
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
