/* Getting one call into a box: narrowing it or starting it if need be, and being admitted. */
#pragma once

#include "box/box.h"
#include "box/protocol.h"

struct pass {
	int ticket_fd, channel_fd;
	uint64_t time_left_ms;
	const char *search_path;     /* the box's PATH */
	struct strings report_files; /* the caller's to set: those that the box could write */
	bool is_tidy;		     /* the caller's to set, for TICKET_DONE_TIDY */
};

#define PASS_NONE ((struct pass){ .ticket_fd = -1, .channel_fd = -1 })
#define AUTO_PASS __attribute__((cleanup(pass_close)))

/*
 * Holds the policy that a call asks for against the box's. If it is narrower in more than its time
 * and output, the box is restarted with it, for good. A refusal leaves the box as it was.
 */
int entry_narrow(struct box *box, const struct policy *wanted, struct error *err);

/* The box is locked. Returns whether the call may go on; if not, `result` says why. */
bool entry_admit(struct box *box, bool is_counted, struct pass *pass, struct result *result);

/*
 * After the call: gets the warden's verdict. Returns whether the box has anything to say against
 * the call's own ending, and then `result` has it.
 */
bool entry_leave(struct pool *pool, struct pass *pass, struct result *result);

void pass_close(struct pass *pass);
