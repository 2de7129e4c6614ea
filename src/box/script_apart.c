#include "box/script_apart.h"

#include "base/cleanup.h"
#include "base/process.h"
#include "box/box.h"
#include "plan/environment.h"
#include "policy/compose.h"
#include "policy/profile.h"
#include "run/supervisor.h"

#define ORIGIN "sbxrun's own git"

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

int script_run_apart(const struct git_job *job, const struct git_script *script, struct error *err)
{
	const struct box *const box = job->context;
	struct pool *const pool = box->pool;
	const bool is_empty = script->jail != GIT_JAIL_HOST;
	struct policy policy;
	if (profile_load_defaults(pool, &policy, err) < 0)
		return -1;
	policy.task_dir = is_empty ? "/var/tmp" : box->policy.task_dir;
	policy.work_dir = script->folder ? path_join(pool, box->dir, script->folder) : NULL;
	policy.writes_work_dir = script->jail != GIT_JAIL_EMPTY;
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
