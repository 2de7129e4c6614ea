/*
 * Init: PID 1 of the jail. It builds the walls around itself, by the table of steps in init.c, and
 * then becomes the monitor of the call (monitor.h). The command inherits every one of those walls.
 */
#pragma once

#include "sandbox/hooks.h"
#include "sandbox/spec.h"

/* Runs in a fresh child with every signal blocked. Returns its exit status. */
int init_main(const struct spec *spec, const struct hooks *hooks, const struct call *call,
	      int channel_fd);
