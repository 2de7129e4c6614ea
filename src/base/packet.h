/* Messages of a fixed size, with descriptors, over a SOCK_SEQPACKET socket. */
#pragma once

#include <stddef.h>

#include "base/error.h"

enum {
	PACKET_FDS_MAX = 8
};

struct packet_fds {
	int fds[PACKET_FDS_MAX];
	unsigned count;
};

int packet_pair(int fds[2], struct error *err);

/* `fds` may be NULL. */
int packet_send(int fd, const void *data, size_t size, const struct packet_fds *fds,
		struct error *err);

/*
 * Returns 1, or 0 at end-of-file. A packet of another size is an error, and so is one that carries
 * descriptors when `fds` is NULL.
 */
int packet_receive(int fd, void *data, size_t size, struct packet_fds *fds, struct error *err);

void packet_close_fds(struct packet_fds *fds);
