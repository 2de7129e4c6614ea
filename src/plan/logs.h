/*
 * The list of this user's audit logs, in the state folder. A run that does not name a log could
 * otherwise rewrite it, if it lies in the task dir.
 */
#pragma once

#include "base/error.h"
#include "base/pool.h"

/* How each record of an audit log begins. */
#define LOGS_RECORD_START "{\"time\":\""

/* Reads the list in the state folder `dir`. Some paths may be gone, or be other files by now. */
int logs_list(struct pool *pool, const char *dir, struct strings *paths, struct error *err);

/* Whether the file is there, and starts as an audit log does. */
bool logs_is_log(const char *path);

/* Adds a resolved path if it is new, and then drops those that are no logs any more. */
int logs_add(struct pool *pool, const char *path, struct error *err);
