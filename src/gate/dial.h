/* The gate's one call of connect(). It has a file to itself, so that a test can check that. */
#pragma once

#include "gate/gate.h"

/* Starts a connection where a decision allows one. Returns its socket, or -1 with errno. */
int dial(const struct gate *gate, const struct decision *decision);
