/* The daemon's side of each call (protocol.h). */
#pragma once

#include "box/daemon_state.h"

/* Takes the client's next message, or its hang-up. */
void daemon_hear_client(struct daemon *daemon, struct connection *connection);

/* Adds the call's usage to a message that has its ending, sends that, and closes the connection. */
void daemon_dismiss(struct daemon *daemon, struct connection *connection,
		    struct protocol_message usage);

/* What the gate tells the daemon through. */
struct gate_client_owner daemon_gate_owner(struct daemon *daemon);
