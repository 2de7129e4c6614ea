/* doctor_examine_limits(): gets a cgroup the way a run would, and looks at its controllers. */
#include <fcntl.h>
#include <signal.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/process.h"
#include "diagnose/doctor.h"
#include "limits/limits.h"
#include "limits/placement.h"

static const struct check {
	const char *name, *word, *without;
	enum controller controller;
} checks[] = {
	{ "cgroup-memory", "memory", "the watchdog holds limits.memory", CONTROLLER_MEMORY },
	{ "cgroup-pids", "pids", "the watchdog holds limits.pids", CONTROLLER_PIDS },
	{ "cgroup-cpu", "cpu", "limits.cpus is refused", CONTROLLER_CPU },
};

/* A scope needs a process, so an idle child stands in for the jail's init. */
static void ask_systemd(struct pool *pool, struct limits *limits, pid_t *stand_in)
{
	*stand_in = process_fork_bound();
	if (*stand_in == 0)
		for (;;)
			pause();
	if (*stand_in > 0)
		limits_ask_systemd(pool, limits, *stand_in);
}

static const char *find_fix(struct pool *pool, const struct limits *limits,
			    const struct check *check)
{
	if (!placement_is_unified())
		return "boot with systemd.unified_cgroup_hierarchy=1 or cgroup_no_v1=all, and "
		       "mount cgroup2 at " PLACEMENT_ROOT;
	if (!(cgroup_read_controllers(AT_FDCWD, PLACEMENT_ROOT "/cgroup.controllers") &
	      check->controller))
		return pool_printf(pool,
				   "boot with cgroup_enable=%s, or have the host give this "
				   "container that controller",
				   check->word);
	if (!placement_has_systemd())
		return pool_printf(pool,
				   "as root, make a cgroup, write +%s to cgroup.subtree_control in "
				   "it and above it, chown it to this user, and start the user's "
				   "shell in a child of it",
				   check->word);
	if (limits->cgroup.dir_fd >= 0)
		return "as root, run: systemctl edit user@.service, add Delegate=cpu memory pids "
		       "under [Service], then log in again";
	if (strstr(limits->why_no_cgroup.text, SCOPE_OTHER_PID_NAMESPACE))
		return "run sbxrun in systemd's pid namespace, or give it a delegated cgroup with "
		       "--cgroup";
	struct error missing;
	if (!process_sibling(pool, SCOPE_PROGRAM, &missing) ||
	    strstr(limits->why_no_cgroup.text, SCOPE_NO_ANSWER))
		return "install " SCOPE_PROGRAM " beside sbxrun, as \"make install\" does";
	return geteuid() == 0 ? "start the system's bus: systemctl start dbus"
			      : "give this user a systemd: as root, install dbus-user-session and "
				"run: loginctl enable-linger USER; then set XDG_RUNTIME_DIR to "
				"/run/user/UID";
}

static struct finding judge(struct pool *pool, const struct request *request,
			    const struct limits *limits, const struct check *check)
{
	if (limits->cgroup.controllers & check->controller)
		return (struct finding){ check->name, HEALTH_OK,
					 request->cgroup_dir ? "a jail gets it in the given cgroup"
					 : limits->scope.dir
						 ? "a jail gets it in a scope from systemd"
						 : "a jail gets it in a delegated cgroup",
					 NULL };
	const char *const why = limits->cgroup.dir_fd < 0 ? limits->why_no_cgroup.text
							  : "the controller is not delegated";
	return (struct finding){ check->name, HEALTH_WEAKER,
				 pool_printf(pool, "%s; %s", why, check->without),
				 find_fix(pool, limits, check) };
}

/* A run lists a disk limit as weaker on every host. */
static void examine_disk(struct pool *pool, const struct policy *policy, struct findings *findings)
{
	if (policy->limits.disk_bytes.value != UNLIMITED)
		VECTOR_PUSH(pool, findings,
			    (struct finding){ "disk", HEALTH_WEAKER,
					      "the watchdog holds limits.disk, so a job can pass "
					      "it between two samples",
					      "for a hard bound, put the task dir on a file system "
					      "of that size" });
}

void doctor_examine_limits(struct pool *pool, const struct request *request,
			   struct findings *findings)
{
	/* Set a limit of each kind, so that every controller is asked for. */
	struct policy policy = *request->policy;
	policy.limits.memory_bytes.value = 1 << 30;
	policy.limits.pids.value = policy.limits.millicpus.value = 1000;

	struct limits limits;
	struct error err;
	pid_t stand_in = -1;
	const bool is_usable =
		limits_prepare(pool, &limits, &policy, request->cgroup_dir, &err) == 0;
	if (is_usable && limits.may_ask_systemd)
		ask_systemd(pool, &limits, &stand_in);
	for (size_t i = 0; i < ARRAY_SIZE(checks); i++)
		VECTOR_PUSH(pool, findings,
			    is_usable ? judge(pool, request, &limits, &checks[i])
				      : (struct finding){ checks[i].name, HEALTH_BROKEN,
							  pool_strdup(pool, err.text), NULL });
	if (stand_in > 0 && kill(stand_in, SIGKILL) == 0)
		process_reap(stand_in);
	limits_release(&limits);
	examine_disk(pool, request->policy, findings);
}
