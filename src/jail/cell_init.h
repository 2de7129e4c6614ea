/* A cell's init: PID 1 of its namespaces. */
#pragma once

#include "jail/cell.h"

/* Builds the cell and runs its call. Returns the exit status. All signals are blocked. */
int cell_init_main(const struct cell *cell, int channel_fd);
