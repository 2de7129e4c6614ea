/*
 * Masks: mounts over single paths inside the other mounts, which hide them or keep them as they
 * are. The jail cannot take one off, since it has no capability to unmount, and the kernel lets
 * nobody rename or remove a mount point.
 */
#pragma once

#include "sandbox/stage.h"

int masks_add_all(struct stage *stage, const struct spec *spec, struct error *err);
