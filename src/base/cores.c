#include "base/cores.h"

#include <sched.h>
#include <sys/prctl.h>

void cores_send_away(pid_t child)
{
	cpu_set_t allowed;
	const int here = sched_getcpu();
	/* An outer filter may kill for sched_setaffinity, as systemd's ~@resources does. */
	if (here < 0 || prctl(PR_GET_SECCOMP) != 0 ||
	    sched_getaffinity(0, sizeof(allowed), &allowed) < 0)
		return;
	cpu_set_t others = allowed;
	CPU_CLR((size_t)here, &others);
	if (sched_setaffinity(child, sizeof(others), &others) == 0)
		sched_setaffinity(child, sizeof(allowed), &allowed);
}
