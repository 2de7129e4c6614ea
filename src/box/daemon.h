/*
 * A box's daemon, from outside. It is the supervisor of the box's jail: it holds that between
 * calls, admits each call, and keeps the ledger.
 */
#pragma once

#include "box/box.h"

/*
 * Starts the box, which is locked and not running, under box->policy. With `stores_policy`, that
 * becomes the stored one once its jail stands.
 */
int daemon_start(struct box *box, bool stores_policy, struct error *err);

/* A connection to the daemon, or -1 with errno. */
int daemon_connect(const struct box *box);

/* The PROTOCOL_VERSION of the running daemon, 0 for one that has none, or -1 if none runs. */
int daemon_protocol(const struct box *box);

bool box_is_running(const struct box *box);

/* Ends the box's processes, if it has any, and returns once they are gone. */
int box_stop(struct box *box, struct error *err);
