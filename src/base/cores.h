/*
 * Sending work to another core. Left to itself, the scheduler may queue a thread behind the one
 * that made or woke it while a core is idle. So it is held to `others` for that moment, and then
 * given `allowed` again, in case those cores are taken. All of it is a hint: failures cost only
 * time.
 */
#pragma once

#include <sched.h>
#include <stdbool.h>

struct cores {
	cpu_set_t allowed; /* to the calling thread */
	cpu_set_t others;  /* the same, without the one that it runs on */
};

/* False if there are no others, or that cannot be told. */
bool cores_find(struct cores *cores);

/* Whether more threads want to run at this moment than the machine has cores for. */
bool cores_are_taken(const struct cores *cores);
