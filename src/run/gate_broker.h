/*
 * With flow.mode = required, the jail has no gate. Each command that may use the network asks the
 * broker for a gate of its own, which serves one destination and ends with the command. The command
 * holds a socket, its lease, for that long. struct lease_message describes the protocol.
 */
#pragma once

#include "run/gate_client.h"

enum {
	GATE_BROKER_LEASES_MAX = 64
};

struct lease {
	int fd; /* -1 for a free slot */
	bool is_connected;
	struct gate_client gate;
};

struct gate_broker {
	int poll_fd; /* readable when gate_broker_pump() has work; -1 without a broker */
	int fd;
	struct gate_client model;
	struct lease *leases;
};

#define GATE_BROKER_NONE ((struct gate_broker){ .poll_fd = -1, .fd = -1 })

/* Returns the jail's end. The gates will be like `model`, which is never started. */
int gate_broker_open(struct pool *pool, struct gate_broker *broker, const struct gate_client *model,
		     struct error *err);

void gate_broker_pump(struct gate_broker *broker);
void gate_broker_close(struct gate_broker *broker);
