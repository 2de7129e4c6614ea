#include "plan/host.h"

#include <fcntl.h>
#include <sys/capability.h>
#include <sys/prctl.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"

static bool setting_is(const char *path, const char *value)
{
	char text[64];
	return file_read_control(AT_FDCWD, path, text, sizeof(text)) > 0 && text_equal(text, value);
}

bool host_restricts_user_namespaces(void)
{
	char label[256];
	file_read_control(AT_FDCWD, "/proc/self/attr/apparmor/current", label, sizeof(label));
	return geteuid() != 0 && !text_starts(label, "sbxrun") &&
	       setting_is("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1\n");
}

/* Since Linux 5.12, only a process with this capability may map uid 0 into a user namespace. */
static bool is_root_without_setfcap(void)
{
	cap_flag_value_t value = CAP_SET;
	cap_t held = cap_get_proc();
	cap_get_flag(held, CAP_SETFCAP, CAP_EFFECTIVE, &value);
	cap_free(held);
	return geteuid() == 0 && value == CAP_CLEAR;
}

static const char *explain_no_namespaces(int code)
{
	const bool is_off = setting_is("/proc/sys/user/max_user_namespaces", "0\n");
	if (is_off && setting_is("/proc/sys/kernel/hostname", "sbxrun\n"))
		return "this is already an sbxrun jail, which forbids new ones; run the command "
		       "directly";
	if (access("/proc/self/ns/user", F_OK) < 0 && access("/proc/self", F_OK) == 0)
		return "this kernel has no user namespaces; boot one with CONFIG_USER_NS";
	if (is_off)
		return "user namespaces are turned off; as root, run: "
		       "sysctl -w user.max_user_namespaces=15000";
	if (geteuid() != 0 && setting_is("/proc/sys/kernel/unprivileged_userns_clone", "0\n"))
		return "user namespaces are turned off for ordinary users; as root, run: "
		       "sysctl -w kernel.unprivileged_userns_clone=1";
	if (code == ENOSPC)
		return "a limit on namespaces is used up, or is 0 in an outer user namespace; as "
		       "root, raise it (see: sysctl -a -r '^user.max_')";
	if (code != EPERM && code != ENOSYS)
		return NULL;
	if (prctl(PR_GET_SECCOMP, 0, 0, 0, 0) > 0)
		return "a seccomp filter around sbxrun forbids user namespaces; in Docker, "
		       "pass " HOST_DOCKER_OPTIONS;
	return code == ENOSYS ? "sbxrun needs Linux 5.15 or later"
			      : "user namespaces are forbidden here, as they are in a chroot; run "
				"sbxrun outside it";
}

const char *host_explain(const struct error *err)
{
	const bool is_forbidden = err->code == EPERM || err->code == EACCES;
	if (is_forbidden &&
	    text_has_word("namespaces id-maps session cgroup-namespace proc no-user-namespaces",
			  err->step) &&
	    host_restricts_user_namespaces())
		return HOST_APPARMOR_FIX;
	if (text_equal(err->step, "namespaces"))
		return explain_no_namespaces(err->code);
	if (text_equal(err->step, "id-maps") && err->code == ENOENT)
		return "/proc is missing, or is another pid namespace's; as root, run: "
		       "mount -t proc proc /proc";
	if (text_equal(err->step, "id-maps") && err->code == EPERM && is_root_without_setfcap())
		return "this root lacks CAP_SETFCAP, which it needs to map its uid; run sbxrun as "
		       "an "
		       "ordinary user or, in Docker, pass --cap-add SETFCAP";
	if (text_equal(err->step, "proc") && err->code == EPERM)
		return "parts of this host's /proc are masked by mounts, so the kernel refuses a "
		       "fresh one; unmount them or, in Docker, pass " HOST_DOCKER_OPTIONS;
	if (text_has_word("proc root", err->step) && err->code == EACCES)
		return "a security module forbids mounts; in Docker, pass " HOST_DOCKER_OPTIONS;
	if (text_equal(err->step, "overlay"))
		return err->code == ENODEV ? "load the kernel's overlay module"
					   : "dmesg may say why; use --task read or --task write";
	if (text_equal(err->step, "seccomp") && (err->code == EINVAL || err->code == ENOSYS))
		return "this kernel has no seccomp filters; boot one with CONFIG_SECCOMP_FILTER";
	return NULL;
}

bool host_diagnose(struct error *err)
{
	const char *const diagnosis = host_explain(err);
	if (diagnosis)
		error_add_fix(err, "%s", diagnosis);
	return diagnosis != NULL;
}
