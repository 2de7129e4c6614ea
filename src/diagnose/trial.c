#include "diagnose/trial.h"

#include <fcntl.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/process.h"
#include "sandbox/filter.h"
#include "sandbox/procfs.h"
#include "sandbox/tree.h"

#define NAMESPACES \
	(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWNET)

static int map_self(uid_t uid, gid_t gid, struct error *err)
{
	char users[32], groups[32];
	snprintf(users, sizeof(users), "1000 %u 1", uid);
	snprintf(groups, sizeof(groups), "1000 %u 1", gid);
	if (file_write_control(AT_FDCWD, "/proc/self/setgroups", "deny", err) < 0 ||
	    file_write_control(AT_FDCWD, "/proc/self/uid_map", users, err) < 0 ||
	    file_write_control(AT_FDCWD, "/proc/self/gid_map", groups, err) < 0)
		return error_in_step(err, "id-maps");
	return 0;
}

/* The child answers with a struct error, whose text is empty if all went well. */
static int in_child(uint64_t namespaces, const char *step, int (*run)(struct error *err),
		    struct error *err)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_set(err, errno, "cannot make a pipe");
	AUTO_CLOSE int answer_fd = ends[0];
	const uid_t uid = geteuid();
	const gid_t gid = getegid();
	const struct clone_args args = { .flags = namespaces, .exit_signal = SIGCHLD };
	const pid_t pid = namespaces ? (pid_t)syscall(SYS_clone3, &args, sizeof(args)) : fork();
	if (pid == 0) {
		struct error answer = { 0 };
		if ((!namespaces || map_self(uid, gid, &answer) == 0) && run(&answer) < 0)
			error_in_step(&answer, step);
		_exit(file_write_all(ends[1], &answer, sizeof(answer)) < 0);
	}
	fd_close(&ends[1]);
	if (pid < 0) {
		error_format(err, errno, "cannot make the jail's namespaces");
		return error_in_step(err, "namespaces");
	}
	const ssize_t size = read(answer_fd, err, sizeof(*err));
	process_reap(pid);
	if (size != sizeof(*err))
		return error_set(err, 0, "%s: the trial was killed", step);
	return err->text[0] ? -1 : 0;
}

/* Under AppArmor's restriction a namespace can be made, but its capabilities are of no use. */
static int use_capability(struct error *err)
{
	return sethostname("sbxrun", 6) < 0 ? error_set(err, errno, "cannot set the host name") : 0;
}

int trial_namespaces(struct error *err)
{
	return in_child(NAMESPACES, "session", use_capability, err);
}

static int mount_proc(struct error *err)
{
	AUTO_CLOSE int fd = procfs_create(err);
	return fd < 0 ? -1 : 0;
}

int trial_proc(struct error *err)
{
	return in_child(NAMESPACES, "proc", mount_proc, err);
}

static int mount_overlay(struct error *err)
{
	if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
	    mount("tmpfs", "/proc", "tmpfs", 0, NULL) < 0 || chdir("/proc") < 0 ||
	    mkdir("lower", 0700) < 0 || mkdir("upper", 0700) < 0 || mkdir("work", 0700) < 0)
		return error_set(err, errno, "cannot make the layers");
	if (mount("overlay", "lower", "overlay", 0,
		  "lowerdir=lower,upperdir=upper,workdir=work,userxattr") < 0)
		return error_set(err, errno, "cannot mount an overlay");
	return 0;
}

int trial_overlay(struct error *err)
{
	return in_child(NAMESPACES, "overlay", mount_overlay, err);
}

static int load_filter(bool has_listener, struct error *err)
{
	struct sock_filter allow_all = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
	const struct filter filter = { .items = &allow_all, .count = 1 };
	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	return has_listener ? filter_load_reported(&filter, err) : filter_load(&filter, err);
}

static int load_plain(struct error *err)
{
	return load_filter(false, err);
}

int trial_seccomp(struct error *err)
{
	return in_child(0, "seccomp", load_plain, err);
}

static int load_with_listener(struct error *err)
{
	return load_filter(true, err);
}

int trial_listener(struct error *err)
{
	return in_child(0, "seccomp", load_with_listener, err);
}
