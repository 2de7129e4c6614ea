/* What a whole tree has used, as a cgroup or the watchdog measures it. */
#pragma once

#include <stdint.h>

struct usage {
	uint64_t cpu_us;
	uint64_t memory_bytes, memory_peak_bytes;
	uint64_t tasks; /* processes and threads, without init */
};
