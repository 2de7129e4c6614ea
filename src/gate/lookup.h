/* The host's own resolver, which blocks, on threads. */
#pragma once

#include "gate/gate.h"

enum {
	LOOKUP_ADDRESSES_MAX = 8
};

struct lookup {
	char name[NET_NAME_MAX + 1];
	struct net_address addresses[LOOKUP_ADDRESSES_MAX];
	size_t count;
	const char *failure; /* if there is none */
	int done_fd;
};

/* `lookup` must stay until the descriptor that this returns is readable. -1 with errno on failure.
 */
int lookup_start(struct lookup *lookup, const char *name);
