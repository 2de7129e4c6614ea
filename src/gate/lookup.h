/* Resolves a name with the host's own resolver. That blocks, so each look-up has a thread. */
#pragma once

#include "policy/net.h"

enum {
	LOOKUP_ADDRESSES_MAX = 8
};

struct lookup {
	char name[NET_NAME_MAX + 1];
	struct net_address addresses[LOOKUP_ADDRESSES_MAX];
	size_t count;
	const char *failure; /* why there is no address */
	int done_fd;
};

/* Returns a descriptor that is readable once `lookup` is filled in, or -1 with errno. */
int lookup_start(struct lookup *lookup, const char *name);
