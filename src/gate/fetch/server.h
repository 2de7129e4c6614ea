/* The gate's side of sbxrun fetch (frames.h). */
#pragma once

#include "gate/gate.h"

int fetch_server_open(struct gate *gate, struct error *err);
