/*
 * With flow.mode = required, the jail has no gate. Each command that may use the network asks here
 * for one of its own, which serves one destination and ends with the command. See struct
 * lease_message.
 */
#pragma once

#include "run/gate_client.h"

enum {
	DESK_LEASES_MAX = 64
};

struct lease {
	int fd; /* -1 for a free slot */
	bool is_connected;
	struct gateway gateway;
};

struct desk {
	int poll_fd; /* readable when desk_pump() has work; -1 without a desk */
	int fd;
	struct gateway model;
	struct lease *leases;
};

#define DESK_NONE ((struct desk){ .poll_fd = -1, .fd = -1 })

/* Returns the jail's end. The gates will be like `model`, which is never started. */
int desk_open(struct pool *pool, struct desk *desk, const struct gateway *model, struct error *err);

void desk_pump(struct desk *desk);
void desk_close(struct desk *desk);
