/* Where connections come in: at the granted ports, and at the names that the resolver gives out. */
#pragma once

#include "gate/gate.h"

int listeners_open(struct gate *gate, struct error *err);
