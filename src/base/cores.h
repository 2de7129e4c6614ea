/*
 * Sending work to another core. Left to itself, the scheduler may queue a thread behind the one
 * that made or woke it while a core is idle. So it is held to `others` for that moment, and then
 * given `allowed` again, in case those cores are taken. It is a hint: a failure costs only time.
 */
#pragma once

#include <sched.h>
#include <stdbool.h>

struct cores {
	cpu_set_t allowed; /* to the calling thread */
	cpu_set_t others;  /* the same, without the one that it runs on */
	bool may_send;	   /* whether it is safe to set a thread's cores */
};

/*
 * False if there are no others, or that cannot be told. Also if the threads that can run right now
 * outnumber the machine's cores by three or more: then moving work only adds to it.
 */
bool cores_find(struct cores *cores);
