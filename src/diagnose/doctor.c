#include "diagnose/doctor.h"

#include <fcntl.h>
#include <sys/statvfs.h>
#include <sys/utsname.h>

#include "base/cleanup.h"
#include "base/home.h"
#include "base/process.h"
#include "base/text.h"
#include "diagnose/cgroup_advice.h"
#include "diagnose/trial.h"
#include "landlock/asked.h"
#include "layers/layer.h"
#include "limits/limits.h"
#include "plan/host.h"
#include "plan/inside.h"
#include "policy/net.h"
#include "policy/place.h"
#include "run/capture.h"
#include "sandbox/command.h"
#include "sandbox/landlock.h"

struct doctor {
	struct pool *pool;
	const struct request *request;
	struct host_facts host;
	struct findings findings;
	bool is_at_home;
	bool holds_changes;   /* the policy keeps a layer on disk, which the trial jail does not */
	const char *obstacle; /* the check that stands in the way of any mount, or NULL */
};

static void note(struct doctor *doctor, const char *name, enum health health, const char *detail,
		 const char *fix)
{
	const struct finding finding = { name, health, pool_strdup(doctor->pool, detail),
					 fix ? pool_strdup(doctor->pool, fix) : NULL };
	VECTOR_PUSH(doctor->pool, &doctor->findings, finding);
}

static const char *explain(const struct doctor *doctor, const struct error *err)
{
	return host_explain(doctor->pool, &doctor->host, err);
}

static void note_untried(struct doctor *doctor, const char *name, enum health health,
			 const char *first)
{
	note(doctor, name, health, "not tried", pool_printf(doctor->pool, "mend %s first", first));
}

/* Notes the result of a step that no jail can do without. Returns whether it works. */
static bool require(struct doctor *doctor, const char *name, int result, const struct error *err,
		    const char *detail)
{
	note(doctor, name, result == 0 ? HEALTH_OK : HEALTH_BROKEN,
	     result == 0 ? detail : err->text, result == 0 ? NULL : explain(doctor, err));
	return result == 0;
}

/* A distribution may have given an old kernel all that a jail needs, so the trial has the say. */
static void examine_kernel(struct doctor *doctor, bool has_run)
{
	struct utsname host = { .machine = "" };
	uname(&host);
	const char *const release = doctor->host.release;
	const char *const detail =
		pool_printf(doctor->pool, "Linux %s on %s", release, host.machine);
	if (!host_facts_is_before(release, HOST_FULL_KERNEL)) {
		note(doctor, "kernel", HEALTH_OK, detail, NULL);
		return;
	}
	const bool is_too_old = !has_run && host_facts_is_before(release, HOST_OLDEST_KERNEL);
	note(doctor, "kernel", is_too_old ? HEALTH_BROKEN : HEALTH_WEAKER,
	     pool_printf(doctor->pool, "%s; %s", detail,
			 is_too_old ? "sbxrun needs " HOST_OLDEST_KERNEL
				    : "before " HOST_FULL_KERNEL
				      " there is no usable Landlock, and "
				      "root's copy-on-write jails keep host uid 0"),
	     pool_printf(doctor->pool, "boot %s with Linux 6.1 or later",
			 doctor->host.is_in_container ? "the container's host" : "this host"));
}

static void examine_namespaces(struct doctor *doctor)
{
	struct error err, proc_err;
	if (!require(doctor, "user-namespaces", trial_namespaces(&err), &err,
		     "this user can make all of a jail's namespaces")) {
		doctor->obstacle = "user-namespaces";
		note_untried(doctor, "mounts", HEALTH_BROKEN, doctor->obstacle);
		note_untried(doctor, "proc", HEALTH_BROKEN, doctor->obstacle);
	} else {
		if (!require(doctor, "mounts", trial_mounts(&err), &err,
			     "a jail can mount its own files"))
			doctor->obstacle = "mounts";
		require(doctor, "proc", trial_proc(&proc_err), &proc_err,
			"a jail gets a fresh /proc");
	}

	const struct host_facts *const host = &doctor->host;
	if (doctor->obstacle && host_blames_apparmor(host, &err))
		note(doctor, "apparmor", HEALTH_BROKEN,
		     pool_printf(doctor->pool, "it is why %s is broken", doctor->obstacle),
		     explain(doctor, &err));
	else if (doctor->obstacle && (host->apparmor_label || host->has_apparmor_restriction))
		note_untried(doctor, "apparmor", HEALTH_WEAKER, doctor->obstacle);
	else
		note(doctor, "apparmor", HEALTH_OK,
		     "it does not restrict this program's namespaces", NULL);
}

static void examine_seccomp(struct doctor *doctor)
{
	struct error err;
	if (!require(doctor, "seccomp", trial_filter(&err), &err,
		     "a jail gets its system call filter"))
		note_untried(doctor, "seccomp-listener", HEALTH_BROKEN, "seccomp");
	else if (trial_listener(&err) == 0)
		note(doctor, "seccomp-listener", HEALTH_OK, "denied system calls are reported",
		     NULL);
	else if (err.code == EBUSY)
		note(doctor, "seccomp-listener", HEALTH_WEAKER, COMMAND_UNREPORTED,
		     "run sbxrun outside that sandbox; on WSL2, turn mirrored networking off");
	else
		note(doctor, "seccomp-listener", HEALTH_BROKEN, err.text, explain(doctor, &err));
}

/* Notes a finding from a text that reads "CAUSE; FIX", with `effect` added to the cause. */
static void note_text(struct doctor *doctor, const char *name, enum health health, const char *text,
		      const char *effect)
{
	const char *const fix = strrchr(text, ';');
	const int length = fix ? (int)(fix - text) : (int)strlen(text);
	note(doctor, name, health, pool_printf(doctor->pool, "%.*s%s", length, text, effect),
	     fix ? fix + 1 + (fix[1] == ' ') : NULL);
}

static void examine_landlock(struct doctor *doctor)
{
	struct error err;
	const int abi = landlock_probe(&err);
	if (abi < 0)
		note_text(doctor, "landlock", HEALTH_WEAKER, err.text,
			  "; the view has no second wall, and exec.allow is refused");
	else
		note(doctor, "landlock", HEALTH_OK,
		     pool_printf(doctor->pool, "ABI %d repeats the view, and carries exec.allow",
				 abi),
		     NULL);
}

static void examine_yama(struct doctor *doctor)
{
	struct error err;
	if (asked_check_host(&err) < 0)
		note_text(doctor, "yama", HEALTH_WEAKER, err.text,
			  "; learn and --walls landlock are refused, and under --task temp or "
			  "review renaming one of the host's folders gives EXDEV");
}

static const struct check {
	const char *name, *word, *option, *without;
	enum controller controller;
} checks[] = {
	{ "cgroup-memory", "memory", "--memory", "the watchdog holds limits.memory",
	  CONTROLLER_MEMORY },
	{ "cgroup-pids", "pids", "--pids-limit", "the watchdog holds limits.pids",
	  CONTROLLER_PIDS },
	{ "cgroup-cpu", "cpu", "--cpus", "limits.cpus is refused", CONTROLLER_CPU },
};

static const char *find_fix(const struct doctor *doctor, const struct limits *limits,
			    const struct check *check)
{
	struct statvfs fs;
	const struct cgroup_facts facts = {
		.controller = check->word,
		.docker_option = check->option,
		.is_unified = cgroup_is_unified(),
		.is_read_only = statvfs(CGROUP_ROOT, &fs) == 0 && (fs.f_flag & ST_RDONLY),
		.has_controller =
			cgroup_read_controllers(AT_FDCWD, CGROUP_ROOT "/cgroup.controllers") &
			check->controller,
		.has_systemd = cgroup_has_systemd(),
		.has_scope_program = process_sibling(doctor->pool, SCOPE_PROGRAM, ERROR_IGNORED),
		.has_cgroup = limits->cgroup.dir_fd >= 0,
		.why_not = limits->why_no_cgroup.text,
	};
	return cgroup_advice_give(doctor->pool, &doctor->host, &facts);
}

static void examine_controller(struct doctor *doctor, const struct limits *limits,
			       const struct check *check)
{
	struct pool *const pool = doctor->pool;
	const char *place = limits->scope.dir ? "a scope from systemd" : "a delegated cgroup";
	if (doctor->request->cgroup_dir)
		place = "the given cgroup";
	const char *const why = limits->cgroup.dir_fd < 0 ? limits->why_no_cgroup.text
							  : "the controller is not delegated";
	if (limits->cgroup.controllers & check->controller)
		note(doctor, check->name, HEALTH_OK,
		     pool_printf(pool, "a jail gets it in %s", place), NULL);
	else
		note(doctor, check->name, HEALTH_WEAKER,
		     pool_printf(pool, "%s; %s", why, check->without),
		     find_fix(doctor, limits, check));
}

/* Gets a cgroup the way a run would, with a limit of each kind so that all controllers are needed.
 */
static void examine_limits(struct doctor *doctor)
{
	struct policy policy = *doctor->request->policy;
	policy.limits.memory_bytes.value = 1 << 30;
	policy.limits.pids.value = policy.limits.millicpus.value = 1000;

	struct limits limits;
	struct error err;
	const bool is_usable = limits_prepare(doctor->pool, &limits, &policy,
					      doctor->request->cgroup_dir, &err) == 0;
	/* A scope needs a process, so an idle child stands in for the jail's init. */
	const pid_t stand_in = is_usable && limits.may_ask_systemd ? process_fork_bound() : -1;
	if (stand_in == 0)
		for (;;)
			pause();
	if (stand_in > 0)
		limits_ask_systemd(doctor->pool, &limits, stand_in);
	for (size_t i = 0; i < ARRAY_SIZE(checks); i++)
		if (is_usable)
			examine_controller(doctor, &limits, &checks[i]);
		else
			note(doctor, checks[i].name, HEALTH_BROKEN, err.text, NULL);
	if (stand_in > 0 && kill(stand_in, SIGKILL) == 0)
		process_reap(stand_in);
	limits_release(&limits);

	/* A run lists a disk limit as weaker on every host. */
	if (policy.limits.disk_bytes.value != UNLIMITED)
		note(doctor, "disk", HEALTH_WEAKER,
		     "the watchdog holds limits.disk, so a job can pass it between two samples",
		     "for a hard bound, put the task dir on a file system of that size");
}

static void examine_identity(struct doctor *doctor)
{
	static const char name[] = "idmapped-mounts";
	struct plan plan;
	struct error err;
	if (geteuid() != 0) {
		note(doctor, name, HEALTH_OK, "not needed: the command keeps this user's uid",
		     NULL);
		return;
	}
	if (plan_make(doctor->pool, doctor->request->policy, NULL, &plan, &err) < 0)
		note(doctor, name, HEALTH_WEAKER, "not tried", "mend the jail's own finding first");
	else if (plan.identity.weakness)
		note_text(doctor, name, HEALTH_WEAKER, plan.identity.weakness, "");
	else
		note(doctor, name, HEALTH_OK,
		     pool_printf(doctor->pool, "root's command runs as host uid %u, %s",
				 plan.identity.ids.host_uid,
				 plan.identity.ids.host_uid == IDENTITY_SPARE_ID
					 ? "and its files belong to root"
					 : "the task dir's owner"),
		     NULL);
	plan_release(&plan);
}

static void examine_overlay(struct doctor *doctor)
{
	struct error err;
	if (doctor->obstacle)
		note_untried(doctor, "overlay", HEALTH_WEAKER, doctor->obstacle);
	else if (trial_overlay(NULL, &err) == 0)
		note(doctor, "overlay", HEALTH_OK, "a user namespace can mount one", NULL);
	else
		note(doctor, "overlay", HEALTH_WEAKER, err.text, explain(doctor, &err));
}

/* Makes nothing: the file system is that of the nearest folder that is there. */
static int check_state(struct pool *pool, const char *state, struct error *err)
{
	const char *dir = state;
	while (access(dir, F_OK) < 0 && !text_equal(dir, "/"))
		dir = path_parent(pool, dir);
	AUTO_CLOSE int fd = open(dir, O_PATH | O_CLOEXEC);
	if (access(dir, W_OK) == 0)
		return layer_check_place(fd, state, err);
	error_format(err, errno, "cannot write %s", dir);
	return error_fix(err, "set XDG_STATE_HOME to a folder that you can write");
}

static int mount_layer(struct doctor *doctor, struct error *err)
{
	const struct stat own = { .st_uid = geteuid(), .st_gid = getegid(), .st_mode = 0700 };
	const char *path;
	AUTO_CLOSE int lease_fd = -1;
	if (layer_lease(doctor->pool, &own, &path, &lease_fd, err) < 0)
		return -1;
	if (trial_overlay(path, err) == 0)
		return 0;
	return error_fix(err, "set XDG_STATE_HOME to a folder on ext4, XFS or Btrfs");
}

/* Returns whether the policy has what it needs of the state folder. */
static bool examine_layers(struct doctor *doctor)
{
	const char *const state = home_state_dir(doctor->pool);
	const bool must_mount = doctor->holds_changes && !doctor->obstacle;
	struct error err;
	if (!state) {
		error_format(&err, 0, "this user has no home folder; set XDG_STATE_HOME");
	} else if (check_state(doctor->pool, state, &err) == 0 &&
		   (!must_mount || mount_layer(doctor, &err) == 0)) {
		note(doctor, "layers", HEALTH_OK,
		     pool_printf(doctor->pool,
				 must_mount ? "one was mounted from %s"
					    : "the file system of %s can hold them",
				 state),
		     NULL);
		return true;
	}
	note_text(doctor, "layers", doctor->holds_changes ? HEALTH_BROKEN : HEALTH_WEAKER, err.text,
		  "; --task review is refused");
	return !doctor->holds_changes;
}

static int run_jail(struct pool *pool, struct request request, struct error *err)
{
	/* An image need have no shell. */
	const bool has_image = request.policy->fs.image.text;
	const char *const version[] = { INSIDE_PROGRAM, "--version", NULL }, *const empty[] = {
		"", NULL
	};
	request.style = has_image ? CALL_NO_SHELL : CALL_SCRIPT;
	request.words = has_image ? version : empty;
	AUTO_CAPTURE struct capture run;
	if (capture_run(pool, &request, -1, &run, err) < 0)
		return -1;
	if (run.status == 0)
		return 0;
	const char *const message = capture_text(&run, "message");
	return error_set(err, 0, "%s", message[0] ? message : run.errors.data);
}

/* Returns whether one ran. */
static bool examine_jail(struct doctor *doctor)
{
	struct pool *const pool = doctor->pool;
	const struct policy *const policy = doctor->request->policy;
	const char *const image = policy->fs.image.text;
	struct error err;
	if (run_jail(pool, *doctor->request, &err) < 0) {
		note(doctor, "jail", HEALTH_BROKEN, err.text, NULL);
		return false;
	}
	note(doctor, "jail", HEALTH_OK,
	     pool_printf(pool, "one ran under the profile %s%s%s", policy->profile,
			 image ? pool_printf(pool, ", in the image %s", image) : "",
			 doctor->is_at_home ? ", with no task dir, since this folder cannot be one"
					    : ""),
	     NULL);
	return true;
}

/* A run starts its gate at the first use of the network, and a flow one for each such command. */
static void examine_gate(struct doctor *doctor, bool has_run)
{
	struct policy policy = *doctor->request->policy;
	struct request request = *doctor->request;
	struct error err;
	policy.flow.mode.value = FLOW_OFF;
	request.policy = &policy;
	request.starts_gate = true;
	if (!has_run)
		note_untried(doctor, "gate", HEALTH_BROKEN, "jail");
	else if (run_jail(doctor->pool, request, &err) == 0)
		note(doctor, "gate", HEALTH_OK,
		     "it started with this policy; no host was contacted", NULL);
	else
		note(doctor, "gate", HEALTH_BROKEN, err.text,
		     "unless that names a setting, install " GATE_PROGRAM
		     " of this release beside sbxrun, with the libraries that ldd lists for it");
}

struct findings doctor_examine(struct pool *pool, const struct request *request)
{
	struct policy policy = *request->policy;
	struct request trial = *request;
	struct doctor doctor = { .pool = pool,
				 .request = &trial,
				 .host = host_facts_observe(pool) };
	/* Temp mode needs the same overlay as review mode, and leaves no box behind. */
	doctor.holds_changes =
		policy.fs.task.value == TASK_REVIEW && !policy_has_landlock_walls(&policy);
	if (doctor.holds_changes)
		policy.fs.task.value = TASK_TEMP;
	/* A new user starts in the home folder, and asks about the host. */
	const char *const task_dir = place_of_task(pool, &policy).path;
	doctor.is_at_home = task_dir && place_holds_home(pool, task_dir);
	if (doctor.is_at_home)
		policy.fs.task.value = TASK_NONE;
	trial.policy = &policy;

	const bool has_mounts = !policy_has_landlock_walls(&policy);
	if (has_mounts)
		examine_namespaces(&doctor);
	else
		note(&doctor, "walls", HEALTH_WEAKER,
		     "Landlock walls need no namespaces, and hide less; see sbxrun-walls(7)", NULL);
	examine_seccomp(&doctor);
	examine_landlock(&doctor);
	examine_yama(&doctor);
	examine_limits(&doctor);
	if (has_mounts) {
		examine_identity(&doctor);
		examine_overlay(&doctor);
	}
	const bool has_layers = !has_mounts || examine_layers(&doctor);
	if (!has_layers)
		note_untried(&doctor, "jail", HEALTH_BROKEN, "layers");
	const bool has_run = has_layers && examine_jail(&doctor);
	if (policy_needs_gate(&policy))
		examine_gate(&doctor, has_run);

	/* The kernel is judged last, and told of first. */
	const struct findings others = doctor.findings;
	doctor.findings = (struct findings){ 0 };
	examine_kernel(&doctor, has_run);
	VECTOR_APPEND(pool, &doctor.findings, &others);
	return doctor.findings;
}
