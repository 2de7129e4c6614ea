#include "plan/host.h"

#include <errno.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "landlock/terms.h"

#define LOCAL_PROGRAM "/usr/local/bin/sbxrun"
#define PROFILES "/etc/apparmor.d/"
#define PROFILE PROFILES "sbxrun"
/* A name of its own, so that it does not replace the profile of the host's sbxrun. */
#define CONTAINER_PROFILE "sbxrun-container"
/* profiles/apparmor.in, short enough to type. %s is the program in quotes and a space, or empty. */
#define LOAD_PROFILE(name)                                                                        \
	"echo 'abi <abi/4.0>, profile " name " %sflags=(unconfined) { userns, }' >" PROFILES name \
	" && apparmor_parser -r " PROFILES name

static bool is_step(const struct error *err, const char *steps)
{
	return err->step[0] && text_has_word(steps, err->step);
}

static bool is_forbidden(const struct error *err)
{
	return err->code == EPERM || err->code == EACCES;
}

/* Ubuntu exempts CAP_SYS_ADMIN, which a container's root lacks, and not uid 0. */
static bool restricts_unconfined(const struct host_facts *host)
{
	return host->has_apparmor_restriction && !host->has_sys_admin;
}

static bool is_confined(const struct host_facts *host)
{
	return host->apparmor_label && text_ends(host->apparmor_label, "(enforce)");
}

static bool is_filtered(const struct host_facts *host, const struct error *err)
{
	return host->has_seccomp_filter && is_step(err, "namespaces") &&
	       (err->code == EPERM || err->code == ENOSYS);
}

static bool are_turned_off(const struct host_facts *host)
{
	return host->lacks_user_namespaces || host->forbids_user_namespaces ||
	       (host->keeps_user_namespaces_to_root && !host->has_sys_admin);
}

bool host_blames_apparmor(const struct host_facts *host, const struct error *err)
{
	if (!is_forbidden(err) || is_filtered(host, err) || are_turned_off(host))
		return false;
	if (is_confined(host))
		return err->code == EACCES && is_step(err, "namespaces id-maps proc root");
	return restricts_unconfined(host) && !host->apparmor_label &&
	       is_step(err, "namespaces id-maps network session cgroup-namespace proc "
			    "no-user-namespaces");
}

/* On a host with Ubuntu's restriction, apparmor=unconfined would only lead to the next refusal. */
static const char *advise_container(struct pool *pool, const struct host_facts *host)
{
	const bool needs_profile = restricts_unconfined(host);
	const char *const options =
		pool_printf(pool,
			    "start the container with --security-opt seccomp=unconfined "
			    "--security-opt apparmor=%s --security-opt systempaths=unconfined",
			    needs_profile ? CONTAINER_PROFILE : "unconfined");
	return needs_profile ? pool_printf(pool,
					   "%s, after root on its host has run: " LOAD_PROFILE(
						   CONTAINER_PROFILE),
					   options, "")
			     : options;
}

/* In a container the fix lies with whoever starts it. Elsewhere it is `on_host`. */
static const char *advise(struct pool *pool, const struct host_facts *host, const char *cause,
			  const char *on_host)
{
	return pool_printf(pool, "%s; %s", cause,
			   host->is_in_container ? advise_container(pool, host) : on_host);
}

static const char *as_root(const struct host_facts *host)
{
	return host->is_in_container ? "as root on the container's host" : "as root";
}

/* The profile's right goes to whatever is at its path, so that must be a folder of root's. */
static const char *advise_profile(struct pool *pool, const struct host_facts *host)
{
	const char *const program = host->program ? host->program : "";
	if (host->has_package && text_equal(program, HOST_PACKAGED_PROGRAM))
		return "as root, run: ln -sf " HOST_PACKAGED_PROFILE " " PROFILE
		       " && apparmor_parser -r " PROFILE;
	if (host->has_package)
		return "run " HOST_PACKAGED_PROGRAM ", for which the package has a profile";
	if (text_equal(program, HOST_PACKAGED_PROGRAM) || text_equal(program, LOCAL_PROGRAM))
		return pool_printf(pool, "as root, run: " LOAD_PROFILE("sbxrun"),
				   pool_printf(pool, "\"%s\" ", program));
	return pool_printf(
		pool,
		"use a copy of sbxrun and the sbxrun-* programs in /usr/local/bin, and as "
		"root, run: " LOAD_PROFILE("sbxrun"),
		"\"" LOCAL_PROGRAM "\" ");
}

static const char *explain_apparmor(struct pool *pool, const struct host_facts *host)
{
	if (!is_confined(host))
		return advise(pool, host, "AppArmor restricts user namespaces",
			      advise_profile(pool, host));
	return advise(
		pool, host,
		pool_printf(pool, "the AppArmor profile %.100s forbids it", host->apparmor_label),
		"run sbxrun outside the program that has this profile");
}

static const char *explain_quota(struct pool *pool, const struct host_facts *host)
{
	return pool_printf(pool,
			   "a limit on namespaces is used up, or is 0 here or in an outer user "
			   "namespace; %s, raise it (see: sysctl -a -r '^user.max_')",
			   as_root(host));
}

static const char *explain_no_namespaces(struct pool *pool, const struct host_facts *host,
					 const struct error *err)
{
	if (host->lacks_user_namespaces)
		return "this kernel has no user namespaces; it takes one with CONFIG_USER_NS";
	if (host->forbids_user_namespaces)
		return pool_printf(pool,
				   "user namespaces are turned off; %s, run: "
				   "sysctl -w user.max_user_namespaces=15000",
				   as_root(host));
	if (are_turned_off(host))
		return pool_printf(pool,
				   "user namespaces are turned off for ordinary users; %s, run: "
				   "sysctl -w kernel.unprivileged_userns_clone=1",
				   as_root(host));
	if (err->code == ENOSPC)
		return explain_quota(pool, host);
	if (is_filtered(host, err))
		return advise(pool, host, "a seccomp filter around sbxrun forbids user namespaces",
			      "run it outside that sandbox or, in a systemd service, without "
			      "RestrictNamespaces= and SystemCallFilter=");
	if (err->code == EPERM)
		return "user namespaces are forbidden here, as they are in a chroot; run sbxrun "
		       "outside it";
	return NULL;
}

/* What stands in the way of namespaces, and of no other walls. */
static const char *explain_namespaces(struct pool *pool, const struct host_facts *host,
				      const struct error *err)
{
	if (host_blames_apparmor(host, err))
		return explain_apparmor(pool, host);
	if (is_step(err, "namespaces"))
		return explain_no_namespaces(pool, host, err);
	if (is_step(err, "network cgroup-namespace") && err->code == ENOSPC)
		return explain_quota(pool, host);
	/* Since Linux 5.12, only a process with this capability may map uid 0. */
	if (is_step(err, "id-maps") && err->code == EPERM && host->is_root && !host->has_setfcap)
		return pool_printf(
			pool,
			"this root lacks CAP_SETFCAP, which it needs to map its uid; run "
			"sbxrun as an ordinary user%s",
			host->is_in_container ? ", or start the container with --cap-add SETFCAP"
					      : "");
	if (is_step(err, "proc") && err->code == EPERM)
		return advise(
			pool, host,
			"parts of /proc are masked by mounts, so the kernel refuses a fresh one",
			"unmount them or, in a systemd service, do without ProtectKernelTunables=, "
			"ProtectKernelLogs= and ProtectHostname=");
	if (is_step(err, "proc root") && err->code == EACCES)
		return advise(pool, host, "a security module forbids mounts",
			      "dmesg or the audit log names the rule");
	return NULL;
}

const char *host_explain(struct pool *pool, const struct host_facts *host, const struct error *err)
{
	const bool is_unknown = err->code == ENOSYS || err->code == EINVAL || err->code == E2BIG;
	if (err->step[0] && is_unknown && host_facts_is_before(host->release, HOST_OLDEST_KERNEL))
		return pool_printf(pool,
				   "this is Linux %s, and sbxrun needs " HOST_OLDEST_KERNEL
				   " or later; boot %s with a newer kernel",
				   host->release,
				   host->is_in_container ? "the container's host" : "this host");
	if (host->is_in_jail && is_step(err, "namespaces"))
		return "this is already an sbxrun jail, which forbids new ones; run the command "
		       "directly";

	const char *const obstacle = explain_namespaces(pool, host, err);
	if (obstacle && host->landlock_abi >= WALLS_LANDLOCK_ABI)
		return pool_printf(pool,
				   "%s; or pass --walls landlock, a weaker jail that needs no "
				   "namespaces",
				   obstacle);
	if (obstacle)
		return obstacle;

	if (is_step(err, "id-maps") && err->code == ENOENT)
		return "/proc is missing, or is another pid namespace's; as root, run: "
		       "mount -t proc proc /proc";
	if (is_step(err, "overlay") && err->code == ENODEV)
		return pool_printf(pool, "%s, run: modprobe overlay", as_root(host));
	if (is_step(err, "overlay"))
		return "dmesg may say why; use --task read or --task write";
	if (is_step(err, "seccomp") && is_unknown)
		return "this kernel has no seccomp filters; it takes one with "
		       "CONFIG_SECCOMP_FILTER";
	return NULL;
}

bool host_diagnose(struct error *err)
{
	if (!err->step[0])
		return false;
	AUTO_POOL struct pool pool = { 0 };
	const struct host_facts host = host_facts_observe(&pool);
	const char *const diagnosis = host_explain(&pool, &host, err);
	if (diagnosis)
		error_add_fix(err, "%s", diagnosis);
	return diagnosis != NULL;
}
