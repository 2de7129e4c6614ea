/* The server name in the TLS ClientHello that starts a stream. Pure. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
	HELLO_BYTES_MAX = 32 << 10
};

enum hello {
	HELLO_INCOMPLETE,
	HELLO_MALFORMED,
	HELLO_UNNAMED,
	HELLO_NAMED,
};

/* `name` has room for 256 bytes. A hello with two names is malformed. */
enum hello tls_hello_read(const uint8_t *data, size_t size, char *name);
