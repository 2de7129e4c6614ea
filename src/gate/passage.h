/* From a question to a connected socket: deciding, looking up, deciding again, logging, dialling.
 */
#pragma once

#include "gate/gate.h"

struct passage_end {
	int fd;		 /* now the receiver's; or -1 */
	bool is_denied;	 /* by the policy, and the supervisor has been told */
	const char *why; /* if there is no socket; lasts only for the call */
};

typedef void passage_done(void *context, const struct passage_end *end);

/* Calls `done` once, and never before it has returned. It copies what it needs of the question. */
struct passage *passage_open(struct gate *gate, const struct question *question, passage_done *done,
			     void *context);

/* Before `done` is called: it will not be. */
void passage_cancel(struct passage *passage);
