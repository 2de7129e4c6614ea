/* The jail's resolver. It gives each allowed name an address at which the gate listens (names.h).
 */
#pragma once

#include "gate/gate.h"

int resolver_open(struct gate *gate, struct error *err);
