#include "gate/net/tls_hello.h"

#include <stdbool.h>
#include <string.h>

#include "base/cursor.h"

enum {
	RECORD_HANDSHAKE = 22,
	RECORD_HEADER_BYTES = 5,
	CLIENT_HELLO = 1,
	VERSION_AND_RANDOM_BYTES = 34,
	EXTENSION_SERVER_NAME = 0,
};

/* A field that starts with its length. */
static struct cursor take_field(struct cursor *from, size_t width)
{
	return cursor_take(from, cursor_take_number(from, width));
}

static bool read_name(struct cursor extension, char *name)
{
	struct cursor list = take_field(&extension, 2);
	const size_t type = cursor_take_number(&list, 1);
	const struct cursor text = take_field(&list, 2);
	if (text.is_bad || type || cursor_left(&list) || cursor_left(&extension) || !text.size ||
	    text.size > 255 || memchr(text.start, '\0', text.size))
		return false;
	*(char *)mempcpy(name, text.start, text.size) = '\0';
	return true;
}

static enum hello read_body(struct cursor body, char *name)
{
	cursor_take(&body, VERSION_AND_RANDOM_BYTES);
	take_field(&body, 1); /* the session */
	take_field(&body, 2); /* the ciphers */
	take_field(&body, 1); /* the compression methods */
	if (!cursor_left(&body))
		return body.is_bad ? HELLO_MALFORMED : HELLO_UNNAMED;

	enum hello result = HELLO_UNNAMED;
	struct cursor extensions = take_field(&body, 2);
	while (cursor_left(&extensions) && !extensions.is_bad) {
		const size_t type = cursor_take_number(&extensions, 2);
		const struct cursor extension = take_field(&extensions, 2);
		if (type != EXTENSION_SERVER_NAME)
			continue;
		if (result == HELLO_NAMED || !read_name(extension, name))
			return HELLO_MALFORMED;
		result = HELLO_NAMED;
	}
	return extensions.is_bad || cursor_left(&body) ? HELLO_MALFORMED : result;
}

enum hello tls_hello_read(const uint8_t *data, size_t size, char *name)
{
	/* The message may be cut into records at any byte. */
	uint8_t joined[HELLO_BYTES_MAX];
	size_t used = 0;
	struct cursor stream = { .start = data,
				 .size = size < sizeof(joined) ? size : sizeof(joined) };
	while (cursor_left(&stream) >= RECORD_HEADER_BYTES) {
		const size_t type = cursor_take_number(&stream, 1);
		cursor_take(&stream, 2);
		const struct cursor record = take_field(&stream, 2);
		if (type != RECORD_HANDSHAKE || (!record.size && !record.is_bad))
			return HELLO_MALFORMED;
		if (record.is_bad)
			break;
		memcpy(joined + used, record.start, record.size);
		used += record.size;

		struct cursor message = { .start = joined, .size = used };
		if (cursor_take_number(&message, 1) != CLIENT_HELLO)
			return HELLO_MALFORMED;
		const struct cursor body = take_field(&message, 3);
		if (!body.is_bad)
			return read_body(body, name);
	}
	return size < sizeof(joined) ? HELLO_INCOMPLETE : HELLO_MALFORMED;
}
