/* Init's answer to each call that the seccomp filter sends it. */
#pragma once

#include <stdbool.h>

#include "jail/channel.h"

/*
 * Answers one waiting call. Returns true, and fills `denial`, if the answer was EPERM. The only
 * call that is not denied is a chmod that gives a folder a set-id bit, which init does itself.
 */
bool notify_answer(int listener_fd, struct denial_message *denial);
