/*
 * The names that a jail has looked up. Each has an address in the annex (annex.h), where the gate
 * listens on the name's ports.
 *
 * A wildcard grants names without end, so the one that was used longest ago makes room for a new
 * one. Its open connections go on, and its address stays unused until all others have had their
 * turn. A name that the policy spells out is never dropped.
 */
#pragma once

#include "gate/gate.h"

/* Zero-initialised is empty, but for the gate. Addresses are in network byte order. */
struct names {
	struct gate *gate;
	struct VECTOR(struct name *) all;
	uint32_t next_index; /* of the address that the next name gets, if that is free */
};

/*
 * The address of a granted name. A new name gets one, and any name the listeners that it lacks.
 * Returns 0, with the reason, if no address is left, or if there is no annex and a server in the
 * jail has one of the name's ports on 0.0.0.0, which keeps everybody else from that port.
 */
in_addr_t names_find_address(struct pool *pool, struct names *names, const char *text,
			     const char **why);

/* The name that has the address, or NULL. It lasts until the next new name. */
const char *names_find_text(const struct names *names, in_addr_t address);
