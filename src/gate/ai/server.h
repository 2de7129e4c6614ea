/* The AI routes: an HTTP server in the jail that adds the key and keeps calls to the budget. */
#pragma once

#include "gate/gate.h"

int ai_server_open(struct gate *gate, struct error *err);
