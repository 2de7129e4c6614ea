/* The view of a cell without files. These need the capabilities in effect. */
#pragma once

#include "jail/cell.h"

/* Moves this process to a new mount namespace with the cell's view, but for the kernel's folders.
 */
int cell_view_enter(const struct cell *cell, struct error *err);

/* Gives it its private folder, which covers the store. Returns a descriptor of that. */
int cell_view_finish(const struct cell *cell, struct error *err);
