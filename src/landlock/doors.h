/*
 * The gate's doors (gate/door.h), for a jail that shares the host's loopback. A port there would be
 * open to every process of the host. So a door is one end of a pair of Unix sockets. The monitor
 * has the other, and sends through it each connection that the job makes to the door's address.
 *
 * A channel to the monitor takes the place of the jail's network namespace.
 */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <sys/un.h>

#include "base/error.h"
#include "base/pool.h"

union door_place {
	struct sockaddr any;
	struct sockaddr_in v4; /* its port is at the same place in both */
	struct sockaddr_in6 v6;
	struct sockaddr_un local;
	struct sockaddr_storage room;
};

/* For the gate and the supervisor. Whether READY_NETWORK is such a channel. */
bool doors_is_channel(int fd);

/* Returns a new door, which the job reaches at `place`. */
int doors_open(int channel_fd, const union door_place *place, struct error *err);

/* As accept4() on a non-blocking socket, and the connection is non-blocking too. */
int doors_accept(int door_fd);

/* The rest is for the monitor. */

struct shared_door {
	struct in6_addr address;
	uint16_t port;
	int fd;
};

struct shared_doors {
	struct pool pool;
	int fd; /* the channel */
	struct VECTOR(struct shared_door) all;
};

/* Takes the doors that have come. */
void shared_doors_update(struct shared_doors *doors);

const struct shared_door *shared_doors_find(const struct shared_doors *doors,
					    const struct in6_addr *address, uint16_t port);

/* Whether the gate has doors at the address, and no server of the job's may answer there. */
bool shared_doors_own(const struct shared_doors *doors, const struct in6_addr *address);

/* Connects a socket of the job's, which asked for `place`. Returns 0 or an errno. */
int shared_door_enter(const struct shared_door *door, int fd, union door_place place,
		      socklen_t size);

/* An address of either family, in the form of IPv6. */
struct in6_addr doors_address(const union door_place *place);
