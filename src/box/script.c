#include "box/script.h"

#include <stdio.h>

#include "base/cleanup.h"
#include "base/process.h"
#include "base/text.h"
#include "box/client.h"
#include "box/daemon.h"
#include "plan/environment.h"
#include "policy/compose.h"
#include "policy/profile.h"
#include "run/supervisor.h"
#include "sandbox/command.h"
#include "sandbox/exec.h"

#define ORIGIN "sbxrun's own git"

enum {
	/* The box's own limits.time is meant for its calls, and may be very short. */
	SCRIPT_TIME_MS = 10 * 60 * 1000
};

static int use_given_streams(struct run *run, struct error *err)
{
	const struct git_script *const script = run->stdio.context;
	(void)err;
	memcpy(run->call.stdio, script->fds, sizeof(run->call.stdio));
	return 0;
}

/* Returns the script's status. */
static int call_box(struct box *box, const struct git_script *script, struct error *err)
{
	struct policy policy = box->policy;
	struct request request = { .policy = &policy,
				   .style = CALL_SCRIPT,
				   .words = script->words };
	policy.limits.time_ms.value = SCRIPT_TIME_MS;
	policy.start_dir = NULL;
	policy.report_files.count = 0;
	/* To the analysis it is one command, which gets the files and nothing else. */
	if (policy_is_flow(&policy)) {
		const struct call call = { .style = CALL_SCRIPT, .words = script->words };
		request.words = exec_shell_argv(box->pool, &call, true);
		request.style = CALL_NO_SHELL;
	}

	AUTO_CLIENT struct client client = CLIENT_NONE;
	struct result result = { 0 };
	if (client_admit(box, &policy, false, &client, &result)) {
		const struct run_stdio stdio = { (void *)script, .open = use_given_streams };
		struct run *const run = run_new(box->pool, &request, client_jail(&client), stdio);
		run_to_end(run);
		result = run->result;
	}
	if (result.limit == LIMIT_TIME)
		return error_set(err, 0, "a script in the box took too long");
	const bool has_status =
		result.outcome == OUTCOME_EXITED || result.outcome == OUTCOME_SIGNALED;
	return has_status ? result.exit_code : error_set(err, 0, "%s", result.message);
}

static int run_in_box(struct box *box, const struct git_script *script, struct error *err)
{
	const bool was_running = box_is_running(box);
	const int status = call_box(box, script, err);
	if (status == EXIT_NOT_EXECUTABLE && box->policy.exec.restricted)
		dprintf(script->fds[2], "exec.allow must let git run\n");
	if (!was_running)
		box_stop(box, ERROR_IGNORED);
	return status;
}

/* The host's git may be the only one that can read the repository, and no job can have written it.
 */
static void lend_git(struct pool *pool, const struct git_program *git, struct policy *policy)
{
	const char *path = "PATH=" ENVIRONMENT_DEFAULT_PATH;
	struct resolved found;
	struct error missing;
	if (git->path && path_resolve(pool, git->path, &found, &missing) == 0) {
		const char *const bin = path_parent(pool, found.path);
		const char *const prefix = path_parent(pool, bin);
		path = pool_printf(pool, "PATH=%s:" ENVIRONMENT_DEFAULT_PATH, bin);
		if (!path_within(bin, "/usr") && prefix[1])
			VECTOR_PUSH(pool, &policy->fs.ro,
				    (struct policy_text){ prefix, ORIGIN, false });
	}
	VECTOR_PUSH(pool, &policy->env.set, (struct policy_text){ path, ORIGIN, false });
	/* The scripts read what programs print, so the caller's locale stays out. */
	VECTOR_PUSH(pool, &policy->env.set, (struct policy_text){ "LANG=C.UTF-8", ORIGIN, false });
	/* Whether the user trusts the repository does not matter where git can change nothing. */
	VECTOR_PUSH(
		pool, &policy->env.set,
		(struct policy_text){ "GIT_CONFIG_PARAMETERS='safe.directory=*'", ORIGIN, false });
}

/* The default jail, with none of the box's grants, files or processes. */
static int run_apart(const struct git_job *job, const struct git_script *script, struct error *err)
{
	const struct box *const box = job->context;
	struct pool *const pool = box->pool;
	const bool is_empty = script->jail == GIT_JAIL_EMPTY;
	struct policy policy;
	if (profile_load_defaults(pool, &policy, err) < 0)
		return -1;
	policy.task_dir = is_empty ? "/var/tmp" : box->policy.task_dir;
	policy.work_dir = script->folder ? path_join(pool, box->dir, script->folder) : NULL;
	policy.fs.task.value = is_empty ? TASK_NONE : TASK_READ;
	policy.fs.repo.value = !is_empty && box->policy.fs.repo.value;
	if (!is_empty)
		policy.limits.output_bytes.value = UNLIMITED;
	lend_git(pool, &job->git, &policy);
	compose_finish(&policy);

	const pid_t pid = process_fork_bound();
	if (pid == 0) {
		struct report report = { .given_fd = -1 };
		for (int i = 0; i < 3; i++)
			if (dup2(script->fds[i], i) < 0)
				_exit(EXIT_REFUSED);
		_exit(supervisor_run(pool, &(struct request){ .policy = &policy,
							      .style = CALL_SCRIPT,
							      .words = script->words,
							      .cgroup_dir = box->cgroup_dir,
							      .report = &report,
							      .hides_denials = true }));
	}
	const int status = pid < 0 ? -1 : process_reap(pid);
	return status < 0 ? error_set(err, errno, "cannot start a jail for git")
			  : process_shell_status(status);
}

int box_run_git_script(const struct git_job *job, const struct git_script *script,
		       struct error *err)
{
	return script->jail == GIT_JAIL_JOB ? run_in_box(job->context, script, err)
					    : run_apart(job, script, err);
}
