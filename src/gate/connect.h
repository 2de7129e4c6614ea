/* From a question to a connected socket: deciding, looking up, deciding again, logging, dialling.
 */
#pragma once

#include "gate/gate.h"

struct passage_end {
	int fd;		 /* now the receiver's; or -1 */
	bool is_denied;	 /* by the policy, and the supervisor has been told */
	const char *why; /* if there is no socket; lasts only for the call */
};

typedef void connect_done(void *context, const struct passage_end *end);

/* Calls `done` once, and never before it has returned. It copies what it needs of the question. */
struct connect_attempt *connect_start(struct gate *gate, const struct question *question,
				      connect_done *done, void *context);

/* Before `done` is called: it will not be. */
void connect_cancel(struct connect_attempt *attempt);
