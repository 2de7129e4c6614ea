/* The view of a subjail without files. These need the capabilities in effect. */
#pragma once

#include "flow/subjail.h"

/* Moves this process to a new mount namespace with the subjail's view, but for the kernel's
 * folders.
 */
int subjail_view_enter(const struct subjail *subjail, struct error *err);

/* Gives it its private folder, which covers the store. Returns a descriptor of that. */
int subjail_view_finish(const struct subjail *subjail, struct error *err);
