#include "diagnose/doctor.h"

#include <sys/utsname.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "diagnose/trial.h"
#include "plan/host.h"
#include "run/capture.h"
#include "sandbox/command.h"
#include "sandbox/landlock.h"

struct doctor {
	struct pool *pool;
	const struct request *request;
	struct findings findings;
	bool has_namespaces;
};

static void note(struct doctor *doctor, const char *name, enum health health, const char *detail,
		 const char *fix)
{
	VECTOR_PUSH(doctor->pool, &doctor->findings,
		    (struct finding){ name, health, pool_strdup(doctor->pool, detail),
				      fix ? pool_strdup(doctor->pool, fix) : NULL });
}

/* Notes a step that no jail can do without. Returns whether it works. */
static bool require(struct doctor *doctor, const char *name, int (*trial)(struct error *err),
		    const char *detail)
{
	struct error err;
	const bool works = trial(&err) == 0;
	note(doctor, name, works ? HEALTH_OK : HEALTH_BROKEN, works ? detail : err.text,
	     works ? NULL : host_explain(&err));
	return works;
}

static void examine_kernel(struct doctor *doctor)
{
	struct utsname host = { .release = "" };
	uname(&host);
	const bool is_recent = strverscmp(host.release, "5.15") >= 0;
	note(doctor, "kernel", is_recent ? HEALTH_OK : HEALTH_BROKEN,
	     pool_printf(doctor->pool, "Linux %s on %s", host.release, host.machine),
	     is_recent ? NULL : "boot Linux 5.15 or later");
}

static void examine_namespaces(struct doctor *doctor)
{
	doctor->has_namespaces = require(doctor, "user-namespaces", trial_namespaces,
					 "this user can make all of a jail's namespaces");
	if (host_restricts_user_namespaces() && !doctor->has_namespaces)
		note(doctor, "apparmor", HEALTH_BROKEN, "this program has no profile",
		     HOST_APPARMOR_FIX);
	else
		note(doctor, "apparmor", HEALTH_OK,
		     "it does not restrict this program's namespaces", NULL);
	if (doctor->has_namespaces)
		require(doctor, "proc", trial_proc, "a jail gets a fresh /proc");
	else
		note(doctor, "proc", HEALTH_BROKEN, "not tried", "mend user-namespaces first");
}

static void examine_seccomp(struct doctor *doctor)
{
	struct error err;
	if (!require(doctor, "seccomp", trial_seccomp, "a jail gets its system call filter"))
		note(doctor, "seccomp-listener", HEALTH_BROKEN, "not tried", "mend seccomp first");
	else if (trial_listener(&err) == 0)
		note(doctor, "seccomp-listener", HEALTH_OK, "denied system calls are reported",
		     NULL);
	else if (err.code == EBUSY)
		note(doctor, "seccomp-listener", HEALTH_WEAKER, COMMAND_UNREPORTED,
		     "run sbxrun outside that sandbox; on WSL2, turn mirrored networking off");
	else
		note(doctor, "seccomp-listener", HEALTH_BROKEN, err.text, host_explain(&err));
}

/* Notes a weakness from a text that reads "CAUSE; FIX", with `effect` added to the cause. */
static void note_weakness(struct doctor *doctor, const char *name, const char *text,
			  const char *effect)
{
	const char *const fix = strrchr(text, ';');
	const int length = fix ? (int)(fix - text) : (int)strlen(text);
	note(doctor, name, HEALTH_WEAKER, pool_printf(doctor->pool, "%.*s%s", length, text, effect),
	     fix ? fix + 2 : NULL);
}

static void examine_landlock(struct doctor *doctor)
{
	struct error err;
	const int abi = landlock_probe(&err);
	if (abi < 0)
		note_weakness(doctor, "landlock", err.text,
			      "; the view has no second wall, and exec.allow is refused");
	else
		note(doctor, "landlock", HEALTH_OK,
		     pool_printf(doctor->pool, "ABI %d repeats the view, and carries exec.allow",
				 abi),
		     NULL);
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
		note_weakness(doctor, name, plan.identity.weakness, "");
	else
		note(doctor, name, HEALTH_OK,
		     pool_printf(doctor->pool, "root's command runs as host uid %u, %s",
				 plan.identity.host_uid,
				 plan.identity.host_uid == IDENTITY_SPARE_ID
					 ? "and its files belong to root"
					 : "the task dir's owner"),
		     NULL);
	plan_release(&plan);
}

static void examine_overlay(struct doctor *doctor)
{
	struct error err;
	if (!doctor->has_namespaces)
		note(doctor, "overlay", HEALTH_WEAKER, "not tried", "mend user-namespaces first");
	else if (trial_overlay(&err) == 0)
		note(doctor, "overlay", HEALTH_OK, "a user namespace can mount one", NULL);
	else
		note(doctor, "overlay", HEALTH_WEAKER, err.text,
		     err.code == ENODEV ? "as root, run: modprobe overlay"
					: "allow overlay mounts in this host's security policy");
}

static void examine_jail(struct doctor *doctor)
{
	struct request request = *doctor->request;
	request.style = CALL_SCRIPT;
	request.words = (const char *const[]){ "", NULL };
	AUTO_CAPTURE struct capture run;
	struct error err;
	if (capture_run(doctor->pool, &request, -1, &run, &err) < 0)
		note(doctor, "jail", HEALTH_BROKEN, err.text, NULL);
	else if (run.status == 0)
		note(doctor, "jail", HEALTH_OK,
		     pool_printf(doctor->pool, "one ran under the profile %s",
				 request.policy->profile),
		     NULL);
	else
		note(doctor, "jail", HEALTH_BROKEN,
		     capture_text(&run, "message")[0] ? capture_text(&run, "message")
						      : run.errors.data,
		     NULL);
}

struct findings doctor_examine(struct pool *pool, const struct request *request)
{
	struct doctor doctor = { .pool = pool, .request = request };
	examine_kernel(&doctor);
	examine_namespaces(&doctor);
	examine_seccomp(&doctor);
	examine_landlock(&doctor);
	doctor_examine_limits(pool, request, &doctor.findings);
	examine_identity(&doctor);
	examine_overlay(&doctor);
	examine_jail(&doctor);
	return doctor.findings;
}
