/* The one request that sbxrun makes of systemd. libsystemd is loaded only here. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/*
 * Asks the user's manager (the system's, for root) to put the calling process and `other` in a new
 * delegated scope. It can block for as long as the bus does, so call it in a child.
 */
int bus_start_scope(const char *unit, pid_t other, struct error *err);
