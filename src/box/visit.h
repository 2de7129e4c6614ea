/* A call into a box, with the caller's stdio, terminal and signals, as a lone run has them. */
#pragma once

#include "box/box.h"
#include "box/client.h"
#include "run/supervisor.h"

#define VISIT_LOST_MONITOR \
	"a process in the box killed the call's monitor, so the command's status is lost"

/*
 * Like supervisor_run(), for a box that is locked and whose policy the request's is within. It
 * unlocks the box once the call is admitted. A box that `is_new` and cannot start is removed.
 */
int visit_run(struct box *box, bool is_new, const struct request *request);

/* Has the monitor kill the call, if it has not ended, and waits a bounded time for its last word.
 */
bool visit_call_off(int channel_fd, struct exited_message *exited);

/* Gives the monitor copies of the call's output ends, for the processes that the call has left. */
void visit_hand_back(int channel_fd, const int *fds, size_t count);
