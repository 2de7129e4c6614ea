#include "box/script.h"

#include <stdio.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/process.h"
#include "base/text.h"
#include "box/daemon.h"
#include "box/serve.h"
#include "box/visit.h"
#include "plan/environment.h"
#include "policy/compose.h"
#include "policy/profile.h"
#include "run/supervisor.h"
#include "sandbox/command.h"

#define ORIGIN "sbxrun's own git"

enum {
	/* The box's own limits.time is meant for its calls, and may be very short. */
	SCRIPT_TIME_MS = 10 * 60 * 1000
};

static int wait_for_status(int channel_fd, struct error *err)
{
	const uint64_t deadline_us = clock_after_ms(clock_now_us(), SCRIPT_TIME_MS);
	struct message message;
	while (poll(&(struct pollfd){ channel_fd, POLLIN, 0 }, 1,
		    clock_poll_timeout_ms(deadline_us)) > 0 &&
	       channel_receive(channel_fd, &message, NULL, err) > 0) {
		if (message.kind == MESSAGE_EXITED)
			return process_shell_status(message.exited.wait_status);
		if (message.kind == MESSAGE_FAILED)
			return error_set(err, 0, "%s", message.error.text);
	}
	return error_set(err, 0, "a script in the box was killed, or took too long");
}

static int run(struct box *box, const struct call *call, struct error *err)
{
	AUTO_PASS struct pass pass = PASS_NONE;
	struct result result = { 0 };
	if (!entry_admit(box, false, &pass, &result))
		return error_set(err, 0, "%s", result.message);
	const int status = serve_send_call(pass.channel_fd, call, &(struct strings){ 0 }, err) < 0
				   ? -1
				   : wait_for_status(pass.channel_fd, err);
	return entry_leave(box->pool, &pass, &result) ? error_set(err, 0, "%s", result.message)
						      : status;
}

static int run_in_box(struct box *box, const struct git_script *script, struct error *err)
{
	const bool was_running = box_is_running(box);
	struct call call = { .style = CALL_SCRIPT,
			     .words = script->words,
			     .stdio = { script->fds[0], script->fds[1], script->fds[2] },
			     .time_ms = SCRIPT_TIME_MS };
	/* To the analysis it is one command, which gets the files and nothing else. */
	if (policy_is_flow(&box->policy)) {
		call.words = command_shell_argv(box->pool, &call, true);
		call.style = CALL_NO_SHELL;
	}
	const int status = run(box, &call, err);
	struct error ignored;
	if (status == EXIT_NOT_EXECUTABLE && box->policy.exec.restricted)
		dprintf(script->fds[2], "exec.allow must let git run\n");
	if (!was_running)
		box_stop(box, &ignored);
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
