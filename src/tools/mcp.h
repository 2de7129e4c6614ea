/* The MCP server: messages on stdin and stdout, and any number of calls at once into one box. */
#pragma once

#include "box/box.h"

/* Returns at a signal, or once stdin has ended and all is answered. The box is not locked. */
int mcp_serve(const struct box *box, const struct policy *policy, struct error *err);
