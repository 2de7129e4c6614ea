/* A box's supervisor. It holds the jail between calls, admits each call, and keeps the ledger. */
#pragma once

#include "box/box.h"

/*
 * Starts the box, which is locked and not running, under box->policy. With `stores_policy`, that
 * becomes the stored one once its jail stands.
 */
int warden_start(struct box *box, bool stores_policy, struct error *err);

/* A connection to the warden, or -1 with errno. */
int warden_connect(const struct box *box);

bool box_is_running(const struct box *box);

/* Ends the box's processes, if it has any, and returns once they are gone. */
int box_stop(struct box *box, struct error *err);
