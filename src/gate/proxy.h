/* The host's own HTTP proxy, through which the gate tunnels with CONNECT. */
#pragma once

#include "gate/decide.h"

/* Reads $HTTPS_PROXY and $NO_PROXY, in either letter case. */
int proxy_find(struct pool *pool, struct proxy *proxy, struct error *err);

/* Sends the request on a new connection. Returns 0, or -1 with errno. */
int proxy_ask(int fd, const struct proxy *proxy, const char *tunnel);

/* Takes the reply, and no byte after it. Returns 1, or 0 until the socket is readable again. */
int proxy_read_reply(int fd, struct error *err);
