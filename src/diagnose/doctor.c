#include "diagnose/doctor.h"

#include <sys/utsname.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "diagnose/trial.h"
#include "plan/host.h"
#include "run/capture.h"
#include "sandbox/command.h"
#include "sandbox/landlock.h"

struct exam {
	struct pool *pool;
	const struct request *request;
	struct findings findings;
	bool has_namespaces;
};

static void note(struct exam *exam, const char *name, enum health health, const char *detail,
		 const char *fix)
{
	VECTOR_PUSH(exam->pool, &exam->findings,
		    (struct finding){ name, health, pool_strdup(exam->pool, detail),
				      fix ? pool_strdup(exam->pool, fix) : NULL });
}

/* Notes a step that no jail can do without. Returns whether it works. */
static bool require(struct exam *exam, const char *name, int (*trial)(struct error *err),
		    const char *detail)
{
	struct error err;
	const bool works = trial(&err) == 0;
	note(exam, name, works ? HEALTH_OK : HEALTH_BROKEN, works ? detail : err.text,
	     works ? NULL : host_explain(&err));
	return works;
}

static void examine_kernel(struct exam *exam)
{
	struct utsname host = { .release = "" };
	uname(&host);
	const bool is_recent = strverscmp(host.release, "5.15") >= 0;
	note(exam, "kernel", is_recent ? HEALTH_OK : HEALTH_BROKEN,
	     pool_printf(exam->pool, "Linux %s on %s", host.release, host.machine),
	     is_recent ? NULL : "boot Linux 5.15 or later");
}

static void examine_namespaces(struct exam *exam)
{
	exam->has_namespaces = require(exam, "user-namespaces", trial_namespaces,
				       "this user can make all of a jail's namespaces");
	if (host_restricts_user_namespaces() && !exam->has_namespaces)
		note(exam, "apparmor", HEALTH_BROKEN, "this program has no profile",
		     HOST_APPARMOR_FIX);
	else
		note(exam, "apparmor", HEALTH_OK, "it does not restrict this program's namespaces",
		     NULL);
	if (exam->has_namespaces)
		require(exam, "proc", trial_proc, "a jail gets a fresh /proc");
	else
		note(exam, "proc", HEALTH_BROKEN, "not tried", "mend user-namespaces first");
}

static void examine_seccomp(struct exam *exam)
{
	struct error err;
	if (!require(exam, "seccomp", trial_seccomp, "a jail gets its system call filter"))
		note(exam, "seccomp-listener", HEALTH_BROKEN, "not tried", "mend seccomp first");
	else if (trial_listener(&err) == 0)
		note(exam, "seccomp-listener", HEALTH_OK, "denied system calls are reported", NULL);
	else if (err.code == EBUSY)
		note(exam, "seccomp-listener", HEALTH_WEAKER, COMMAND_UNREPORTED,
		     "run sbxrun outside that sandbox; on WSL2, turn mirrored networking off");
	else
		note(exam, "seccomp-listener", HEALTH_BROKEN, err.text, host_explain(&err));
}

/* An error that reads "CAUSE; FIX". */
static void note_weakness(struct exam *exam, const char *name, const char *text, const char *effect)
{
	const char *const fix = strrchr(text, ';');
	const int length = fix ? (int)(fix - text) : (int)strlen(text);
	note(exam, name, HEALTH_WEAKER, pool_printf(exam->pool, "%.*s%s", length, text, effect),
	     fix ? fix + 2 : NULL);
}

static void examine_landlock(struct exam *exam)
{
	struct error err;
	const int abi = landlock_probe(&err);
	if (abi < 0)
		note_weakness(exam, "landlock", err.text,
			      "; the view has no second wall, and exec.allow is refused");
	else
		note(exam, "landlock", HEALTH_OK,
		     pool_printf(exam->pool, "ABI %d repeats the view, and carries exec.allow",
				 abi),
		     NULL);
}

static void examine_identity(struct exam *exam)
{
	static const char name[] = "idmapped-mounts";
	struct plan plan;
	struct error err;
	if (geteuid() != 0) {
		note(exam, name, HEALTH_OK, "not needed: the command keeps this user's uid", NULL);
		return;
	}
	if (plan_make(exam->pool, exam->request->policy, NULL, &plan, &err) < 0)
		note(exam, name, HEALTH_WEAKER, "not tried", "mend the jail's own finding first");
	else if (plan.identity.weakness)
		note_weakness(exam, name, plan.identity.weakness, "");
	else
		note(exam, name, HEALTH_OK,
		     pool_printf(exam->pool, "root's command runs as host uid %u, %s",
				 plan.identity.host_uid,
				 plan.identity.host_uid == IDENTITY_SPARE_ID
					 ? "and its files belong to root"
					 : "the task dir's owner"),
		     NULL);
	plan_release(&plan);
}

static void examine_overlay(struct exam *exam)
{
	struct error err;
	if (!exam->has_namespaces)
		note(exam, "overlay", HEALTH_WEAKER, "not tried", "mend user-namespaces first");
	else if (trial_overlay(&err) == 0)
		note(exam, "overlay", HEALTH_OK, "a user namespace can mount one", NULL);
	else
		note(exam, "overlay", HEALTH_WEAKER, err.text,
		     err.code == ENODEV ? "as root, run: modprobe overlay"
					: "allow overlay mounts in this host's security policy");
}

static void examine_jail(struct exam *exam)
{
	struct request request = *exam->request;
	request.style = CALL_SCRIPT;
	request.words = (const char *const[]){ "", NULL };
	AUTO_CAPTURE struct capture run;
	struct error err;
	if (capture_run(exam->pool, &request, -1, &run, &err) < 0)
		note(exam, "jail", HEALTH_BROKEN, err.text, NULL);
	else if (run.status == 0)
		note(exam, "jail", HEALTH_OK,
		     pool_printf(exam->pool, "one ran under the profile %s",
				 request.policy->profile),
		     NULL);
	else
		note(exam, "jail", HEALTH_BROKEN,
		     capture_text(&run, "message")[0] ? capture_text(&run, "message")
						      : run.errors.data,
		     NULL);
}

struct findings doctor_examine(struct pool *pool, const struct request *request)
{
	struct exam exam = { .pool = pool, .request = request };
	examine_kernel(&exam);
	examine_namespaces(&exam);
	examine_seccomp(&exam);
	examine_landlock(&exam);
	doctor_examine_limits(pool, request, &exam.findings);
	examine_identity(&exam);
	examine_overlay(&exam);
	examine_jail(&exam);
	return exam.findings;
}
