#include "base/cores.h"

#include <fcntl.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/sysinfo.h>

#include "base/file.h"

enum {
	/* Soon to stop: the supervisor, and the kernel's worker that clears the last jail. */
	PASSING_THREADS = 2
};

static bool is_overloaded(const struct cores *cores)
{
	/* "0.20 0.18 0.12 1/80 11206", where 1 of 80 threads can run. */
	char text[128];
	file_read_control(AT_FDCWD, "/proc/loadavg", text, sizeof(text));
	const char *const slash = strchr(text, '/');
	const char *const space = slash ? memrchr(text, ' ', (size_t)(slash - text)) : NULL;
	const long wanting = space ? strtol(space, NULL, 10) - PASSING_THREADS : 0;
	/* The first test only spares the second, which reads a file. */
	return wanting > CPU_COUNT(&cores->allowed) && wanting > get_nprocs();
}

bool cores_find(struct cores *cores)
{
	const int here = sched_getcpu();
	if (here < 0 || sched_getaffinity(0, sizeof(cores->allowed), &cores->allowed) < 0)
		return false;
	cores->others = cores->allowed;
	CPU_CLR((size_t)here, &cores->others);
	/* An outer filter may kill for sched_setaffinity, as systemd's ~@resources does. */
	cores->may_send = prctl(PR_GET_SECCOMP) == 0;
	return CPU_COUNT(&cores->others) > 0 && !is_overloaded(cores);
}
