/* Sending a child to another core. */
#pragma once

#include <sys/types.h>

/*
 * Left to itself, the scheduler may queue a child behind the process that made or woke it while a
 * core is idle. So call this as the child becomes ready to run. It is then free to run on all the
 * caller's cores again. This is a hint: a failure costs only time.
 */
void cores_send_away(pid_t child);
