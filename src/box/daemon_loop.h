/* The one place where a box's daemon waits. */
#pragma once

#include "box/daemon_state.h"

/* Returns once the box's processes are gone. */
void daemon_serve(struct daemon *daemon);
