/* The daemon's side of each call (protocol.h). */
#pragma once

#include "box/daemon_state.h"

/* Takes the client's next message, or its hang-up. */
void daemon_hear_client(struct daemon *daemon, struct connection *connection);

/* Sends the call's usage with that ending, and closes the connection. */
void daemon_dismiss(struct daemon *daemon, struct connection *connection,
		    struct protocol_message ending);

/* What the gate tells the daemon through. */
struct gate_client_owner daemon_gate_owner(struct daemon *daemon);
