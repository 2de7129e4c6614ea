/* What the libFuzzer targets share. A broken promise aborts, like a sanitizer's finding. */
#pragma once

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/text.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline void require(bool is_true)
{
	if (!is_true)
		abort();
}

/* A copy with a NUL after it, as sbxrun's readers give. */
static inline struct bytes fuzz_bytes(struct pool *pool, const uint8_t *data, size_t size)
{
	return (struct bytes){ memcpy(pool_alloc(pool, size + 1), data, size), size };
}

/* Fills a message of a fixed size, with zeros where the input is shorter. */
static inline void fuzz_fill(void *message, size_t message_size, const uint8_t *data, size_t size)
{
	memset(message, 0, message_size);
	memcpy(message, data, size < message_size ? size : message_size);
}

/* Returns a socket on which the data waits. `*peer_fd` is its other end. */
static inline int fuzz_socket(int type, const void *data, size_t size, int *peer_fd)
{
	int ends[2];
	require(socketpair(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) == 0);
	require(send(ends[1], data, size, 0) == (ssize_t)size);
	*peer_fd = ends[1];
	return ends[0];
}
