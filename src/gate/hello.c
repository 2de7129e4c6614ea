#include "gate/hello.h"

#include <stdbool.h>
#include <string.h>

enum {
	RECORD_HANDSHAKE = 22,
	RECORD_HEADER_BYTES = 5,
	CLIENT_HELLO = 1,
	VERSION_AND_RANDOM_BYTES = 34,
	EXTENSION_SERVER_NAME = 0,
};

/* A read past the end gives nothing, and marks the cursor. */
struct cursor {
	const uint8_t *data;
	size_t size;
	bool is_short;
};

static struct cursor take(struct cursor *from, size_t size)
{
	from->is_short |= size > from->size;
	const struct cursor part = { from->data, from->is_short ? 0 : size, from->is_short };
	from->data += part.size;
	from->size -= part.size;
	return part;
}

static size_t take_number(struct cursor *from, size_t width)
{
	const struct cursor part = take(from, width);
	size_t number = 0;
	for (size_t i = 0; i < part.size; i++)
		number = number << 8 | part.data[i];
	return number;
}

/* A field that starts with its length. */
static struct cursor take_field(struct cursor *from, size_t width)
{
	return take(from, take_number(from, width));
}

static bool read_name(struct cursor extension, char *name)
{
	struct cursor list = take_field(&extension, 2);
	const size_t type = take_number(&list, 1);
	const struct cursor text = take_field(&list, 2);
	if (text.is_short || type || list.size || extension.size || !text.size || text.size > 255 ||
	    memchr(text.data, '\0', text.size))
		return false;
	*(char *)mempcpy(name, text.data, text.size) = '\0';
	return true;
}

static enum hello read_body(struct cursor body, char *name)
{
	take(&body, VERSION_AND_RANDOM_BYTES);
	take_field(&body, 1); /* the session */
	take_field(&body, 2); /* the ciphers */
	take_field(&body, 1); /* the compression methods */
	if (!body.size)
		return body.is_short ? HELLO_MALFORMED : HELLO_UNNAMED;

	enum hello result = HELLO_UNNAMED;
	struct cursor extensions = take_field(&body, 2);
	while (extensions.size && !extensions.is_short) {
		const size_t type = take_number(&extensions, 2);
		const struct cursor extension = take_field(&extensions, 2);
		if (type != EXTENSION_SERVER_NAME)
			continue;
		if (result == HELLO_NAMED || !read_name(extension, name))
			return HELLO_MALFORMED;
		result = HELLO_NAMED;
	}
	return extensions.is_short || body.size ? HELLO_MALFORMED : result;
}

enum hello hello_read(const uint8_t *data, size_t size, char *name)
{
	/* The message may be cut into records at any byte. */
	uint8_t joined[HELLO_BYTES_MAX];
	size_t used = 0;
	struct cursor stream = { data, size < sizeof(joined) ? size : sizeof(joined), false };
	while (stream.size >= RECORD_HEADER_BYTES) {
		const size_t type = take_number(&stream, 1);
		take(&stream, 2);
		const struct cursor record = take_field(&stream, 2);
		if (type != RECORD_HANDSHAKE || (!record.size && !record.is_short))
			return HELLO_MALFORMED;
		if (record.is_short)
			break;
		memcpy(joined + used, record.data, record.size);
		used += record.size;

		struct cursor message = { joined, used, false };
		if (take_number(&message, 1) != CLIENT_HELLO)
			return HELLO_MALFORMED;
		const struct cursor body = take_field(&message, 3);
		if (!body.is_short)
			return read_body(body, name);
	}
	return size < sizeof(joined) ? HELLO_INCOMPLETE : HELLO_MALFORMED;
}
