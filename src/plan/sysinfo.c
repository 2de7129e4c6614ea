#include "plan/sysinfo.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "sandbox/notify.h"

void sysinfo_watch(struct pool *pool, struct syscall_lists *lists)
{
	static const struct syscall_rule rules[] = { { .name = "sysinfo" }, { .name = NULL } };
	VECTOR_PUSH(pool, &lists->watched, &rules[0]);
	lists->for_monitor = pool_printf(pool, "pwrite64 sysinfo %s", lists->for_monitor ?: "");
}

static bool write_answer(uint64_t memory_bytes, int listener_fd,
			 const struct seccomp_notif *request, int process_fd)
{
	struct sysinfo info;
	AUTO_CLOSE int fd = openat(process_fd, "mem", O_WRONLY | O_CLOEXEC);
	if (fd < 0 || sysinfo(&info) < 0)
		return false;
	/* As in the jail's /proc/meminfo, none of it is in use, and there is no swap. */
	info.totalram = info.freeram = memory_bytes / info.mem_unit;
	info.bufferram = info.totalswap = info.freeswap = 0;
	/* If the request still stands, the pid was not reused, and the caller still waits. */
	return ioctl(listener_fd, SECCOMP_IOCTL_NOTIF_ID_VALID, &request->id) == 0 &&
	       pwrite(fd, &info, sizeof(info), (off_t)request->data.args[0]) == sizeof(info);
}

bool sysinfo_answer(uint64_t memory_bytes, int listener_fd, const struct seccomp_notif *request,
		    int process_fd)
{
	if (request->data.nr != SYS_sysinfo)
		return false;
	/* The kernel answers a process that forbids tracing or that gave an unmapped address. */
	if (write_answer(memory_bytes, listener_fd, request, process_fd))
		notify_finish(listener_fd, request->id, 0);
	else
		notify_continue(listener_fd, request->id);
	return true;
}
