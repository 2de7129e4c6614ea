/*
 * Renaming a folder in an overlaid task dir.
 *
 * An overlay in a user namespace refuses that with EXDEV if a lower layer has a part of the folder.
 * So in such a jail the filter shows init every rename. Where one would fail in this way, init
 * first remakes the folder under its own name, wholly in the upper layer (rename_lift.h). Then it
 * lets the real call go on, so the kernel judges and does the rename, with the caller's own rights.
 */
#pragma once

#include <linux/seccomp.h>

#include "plan/plan.h"

/*
 * Answers a call that got the verdict FILTER_RENAME, from the process at `process_fd` in /proc.
 * Whatever can take long is left to a thread, so this returns at once.
 */
void rename_answer(int listener_fd, const struct seccomp_notif *request, int process_fd,
		   const struct plan *plan);

/*
 * Call this once the processes that could rename have ended, and before this one does. It waits
 * until no thread has a folder half remade.
 */
void rename_settle(void);
