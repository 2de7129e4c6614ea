/* A stack of layers as one overlayfs mount. */
#pragma once

#include "sandbox/stage.h"

/* Returns a detached mount of a MOUNT_STACK. It leaves the current folder on the stage. */
int overlay_mount(struct stage *stage, const struct mount *item, struct error *err);
