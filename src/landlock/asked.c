#include "landlock/asked.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/ioctl.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "sandbox/notify.h"

int asked_check_host(struct error *err)
{
	/* At 1 an ancestor may still read it. At 2 that takes a capability, and at 3 nobody may. */
	char scope[8];
	if (file_read_control(AT_FDCWD, "/proc/sys/kernel/yama/ptrace_scope", scope,
			      sizeof(scope)) <= 0 ||
	    scope[0] < '2')
		return 0;
	error_format(err, 0,
		     "kernel.yama.ptrace_scope is %c, so a jail's monitor cannot read the paths "
		     "and addresses in the job's calls",
		     scope[0]);
	return error_fix(err, scope[0] == '2'
				      ? "as the host's root, run: "
					"sysctl -w kernel.yama.ptrace_scope=1"
				      : "set it to 1 in the host's /etc/sysctl.d, and reboot");
}

int asked_read(const struct asked *asked, uint64_t address, void *buffer, size_t size)
{
	AUTO_CLOSE int fd = openat(asked->process_fd, "mem", O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return -1;
	if (pread(fd, buffer, size, (off_t)address) == (ssize_t)size)
		return 0;
	errno = EFAULT;
	return -1;
}

int asked_open(const struct asked *asked, int dir_fd, const char *path, unsigned flags)
{
	/* libc reaches a descriptor's file by this path, but here "self" would be the monitor. */
	static const char own_fds[] = "/proc/self/fd/";
	const char *const number = text_starts(path, own_fds) ? path + strlen(own_fds) : "";
	if (number[0] && !number[strspn(number, "0123456789")])
		return asked_open(asked, (int)strtol(number, NULL, 10), "", 0);
	if (path[0] == '/')
		return notify_open(AT_FDCWD, path, flags, 0);

	char base[32] = "cwd";
	if (dir_fd != AT_FDCWD)
		snprintf(base, sizeof(base), "fd/%d", dir_fd);
	AUTO_CLOSE int base_fd = openat(asked->process_fd, base, O_PATH | O_CLOEXEC);
	if (base_fd < 0 && errno == ENOENT)
		errno = EBADF;
	return base_fd < 0 || !path[0] ? fd_take(&base_fd) : notify_open(base_fd, path, flags, 0);
}

int asked_locate(int fd, char *path)
{
	const ssize_t length = readlink(path_of_fd(fd).text, path, PATH_MAX - 1);
	path[length < 0 ? 0 : length] = '\0';
	return length < 0 ? -1 : 0;
}

int asked_give(const struct asked *asked, int fd, bool closes_on_exec)
{
	const struct seccomp_notif_addfd gift = { .id = asked->request->id,
						  .flags = SECCOMP_ADDFD_FLAG_SEND,
						  .srcfd = (uint32_t)fd,
						  .newfd_flags = closes_on_exec ? O_CLOEXEC : 0 };
	return ioctl(asked->listener_fd, SECCOMP_IOCTL_NOTIF_ADDFD, &gift) < 0 ? -1 : 0;
}
