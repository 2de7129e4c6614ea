/*
 * The annex is a network namespace beside the jail's, where the gate listens at the names'
 * addresses. In the jail's own, a server on 0.0.0.0 would have those addresses too: it would
 * answer for every name, and could share no port with the gate.
 *
 * A veth pair joins the two. Neither end has an address, so programs that look for the jail's
 * addresses still find only the loopback's. The jail has one route through it, to the names' /16,
 * and the annex has no other device that is up. It ends with its last socket and process.
 */
#pragma once

/* 127.64.0.1. The addresses of allowed names count up from here, within one /16. */
#define FIRST_NAME_ADDRESS 0x7f400001U

/*
 * Moves this process from the jail's network, where it has every capability, into a new annex.
 * If the host allows none, as with no veth module, the process stays, and so do the addresses.
 * Returns -1 with errno only if it is left in neither.
 */
int annex_try_enter(int jail_fd);
