#include "gate/screen.h"

#include <ctype.h>
#include <stdio.h>
#include <strings.h>

#include "base/text.h"
#include "policy/net.h"

enum {
	TLS_ALERT = 21,
	TLS_HANDSHAKE = 22,
	TLS_MAJOR = 3,
	METHOD_LENGTH_MAX = 32,
};

void screen_init(struct screen *screen, const char *name)
{
	*screen = (struct screen){ .name = name };
}

void screen_free(struct screen *screen)
{
	free(screen->start);
	screen->start = NULL;
}

static void refuse(struct screen *screen, const char *why)
{
	if (screen->state != SCREEN_REFUSED)
		screen->why = why;
	screen->state = SCREEN_REFUSED;
}

static void check_name(struct screen *screen, const char *text, size_t length)
{
	char name[NET_NAME_MAX + 1];
	struct error err;
	if (net_name_parse(text, length, name, &err) == 0 && text_equal(name, screen->name))
		return;
	snprintf(screen->asked, sizeof(screen->asked), "%.*s", (int)length, text);
	refuse(screen, "it asked that server for another name");
}

/* NAME or NAME:PORT. */
static void check_authority(struct screen *screen, const char *text, size_t length)
{
	size_t end = length;
	while (end && isdigit((unsigned char)text[end - 1]))
		end--;
	check_name(screen, text, end && text[end - 1] == ':' ? end - 1 : length);
}

/* Keeps what fits, and counts all of it. */
static void collect(char *buffer, size_t capacity, size_t *size, const char *data, size_t length)
{
	for (size_t i = 0; i < length; i++, ++*size)
		if (*size < capacity)
			buffer[*size] = data[i];
}

static bool is_host_field(const struct screen *screen)
{
	return screen->field_size == 4 && strncasecmp(screen->field, "host", 4) == 0;
}

static int on_target(http_parser *parser, const char *data, size_t length)
{
	struct screen *const screen = parser->data;
	collect(screen->target, sizeof(screen->target) - 1, &screen->target_size, data, length);
	return 0;
}

static int on_field(http_parser *parser, const char *data, size_t length)
{
	struct screen *const screen = parser->data;
	if (screen->is_in_value)
		screen->field_size = 0;
	screen->is_in_value = false;
	collect(screen->field, sizeof(screen->field), &screen->field_size, data, length);
	/* The parser takes "Host :" for another field, and some servers do not. */
	return memchr(data, ' ', length) != NULL;
}

static int on_value(http_parser *parser, const char *data, size_t length)
{
	struct screen *const screen = parser->data;
	screen->hosts += is_host_field(screen) && !screen->is_in_value;
	screen->is_in_value = true;
	if (is_host_field(screen))
		collect(screen->host, sizeof(screen->host), &screen->host_size, data, length);
	return 0;
}

/* A server goes by the name in a whole URL before the Host field. */
static void check_target(struct screen *screen)
{
	const char *const target = screen->target;
	const char *const scheme_end = strstr(target, "://");
	if (target[0] == '/' || text_equal(target, "*"))
		return;
	const char *const authority = scheme_end ? scheme_end + 3 : target;
	const size_t length = strcspn(authority, "/?#");
	if (!authority[length] && screen->target_size >= sizeof(screen->target))
		refuse(screen, "its HTTP is malformed or too long");
	check_authority(screen, authority, length);
}

/* The parser is paused at the end of each head and message, to learn their offsets. */
static int on_head(http_parser *parser)
{
	struct screen *const screen = parser->data;
	while (screen->host_size && screen->host_size <= sizeof(screen->host) &&
	       isblank((unsigned char)screen->host[screen->host_size - 1]))
		screen->host_size--;
	if (screen->hosts != 1 || screen->host_size > sizeof(screen->host))
		refuse(screen, "its HTTP request has not exactly one Host");
	else
		check_authority(screen, screen->host, screen->host_size);
	check_target(screen);
	screen->is_in_body = true;
	http_parser_pause(parser, 1);
	return 0;
}

static int on_message_end(http_parser *parser)
{
	struct screen *const screen = parser->data;
	memset(screen->target, 0, sizeof(screen->target));
	screen->field_size = screen->host_size = screen->target_size = screen->hosts = 0;
	screen->is_in_value = screen->is_in_body = false;
	if (!parser->http_errno)
		http_parser_pause(parser, 1);
	return 0;
}

/* `data` ends where the stream so far does. Returns how much of it follows an upgrade. */
static size_t feed_http(struct screen *screen, const char *data, size_t size)
{
	static const http_parser_settings settings = { .on_url = on_target,
						       .on_header_field = on_field,
						       .on_header_value = on_value,
						       .on_headers_complete = on_head,
						       .on_message_complete = on_message_end };
	http_parser *const parser = &screen->parser;
	while (size && screen->state == SCREEN_HTTP) {
		const bool was_in_body = screen->is_in_body;
		const size_t used = http_parser_execute(parser, &settings, data, size);
		data += used;
		size -= used;
		if (parser->http_errno == HPE_PAUSED)
			http_parser_pause(parser, 0);
		else if (parser->http_errno)
			refuse(screen, "its HTTP is malformed or too long");
		if (screen->state == SCREEN_REFUSED || !was_in_body)
			continue;
		screen->cleared = screen->fed - size;
		screen->base = screen->cleared;
		if (parser->upgrade && !screen->is_in_body)
			screen->state = SCREEN_UNKNOWN;
	}
	return size;
}

static bool is_token(char byte)
{
	return isalnum((unsigned char)byte) || (byte && strchr("!#$%&'*+-.^_`|~", byte));
}

/* By more than the parser would take, since some server will. */
static enum screen_state recognise(const char *data, size_t size)
{
	if (data[0] == TLS_HANDSHAKE || data[0] == TLS_ALERT)
		return size < 2						  ? SCREEN_UNKNOWN
		       : data[1] == TLS_MAJOR || data[1] == TLS_MAJOR - 1 ? SCREEN_TLS
									  : SCREEN_OPEN;
	size_t at = 0, method = 0;
	while (at < size && isspace((unsigned char)data[at]))
		at++;
	for (; at < size && is_token(data[at]); at++)
		method++;
	if (method > METHOD_LENGTH_MAX || (at < size && !isblank((unsigned char)data[at])))
		return SCREEN_OPEN;
	for (; at < size && data[at] != '\n' && data[at]; at++)
		if (size - at > 5 && isspace((unsigned char)data[at]) &&
		    strncasecmp(data + at + 1, "HTTP/", 5) == 0)
			return SCREEN_HTTP;
	return at < size ? SCREEN_OPEN : SCREEN_UNKNOWN;
}

static void check_hello(struct screen *screen, size_t size)
{
	char name[256];
	const enum hello hello = hello_read((const uint8_t *)screen->start, size, name);
	if (hello == HELLO_INCOMPLETE)
		return;
	screen->state = SCREEN_OPEN;
	if (hello == HELLO_NAMED)
		check_name(screen, name, strlen(name));
	else
		refuse(screen, hello == HELLO_UNNAMED ? "its TLS hello names no server"
						      : "its TLS hello is malformed or too long");
}

static size_t feed_start(struct screen *screen, const char *data, size_t size)
{
	const size_t total = (size_t)(screen->fed - screen->base);
	char *const start = realloc(screen->start, total);
	if (!start) {
		refuse(screen, "the gate is out of memory");
		return 0;
	}
	screen->start = start;
	memcpy(start + total - size, data, size);
	if (screen->state == SCREEN_UNKNOWN)
		screen->state = recognise(start, total < HELLO_BYTES_MAX ? total : HELLO_BYTES_MAX);
	if (screen->state == SCREEN_UNKNOWN && total >= HELLO_BYTES_MAX)
		refuse(screen, "its first line is too long");
	if (screen->state == SCREEN_TLS)
		check_hello(screen, total);
	if (screen->state == SCREEN_HTTP) {
		http_parser_init(&screen->parser, HTTP_REQUEST);
		screen->parser.data = screen;
		const size_t rest = feed_http(screen, start, total);
		screen_free(screen);
		return rest < size ? rest : size;
	}
	if (screen->state > SCREEN_TLS)
		screen_free(screen);
	return 0;
}

void screen_feed(struct screen *screen, const char *data, size_t size)
{
	screen->fed += size;
	/* The server may ignore an upgrade, so what follows one is looked at afresh. */
	while (size && screen->state <= SCREEN_HTTP) {
		const size_t rest = screen->state == SCREEN_HTTP ? feed_http(screen, data, size)
								 : feed_start(screen, data, size);
		data += size - rest;
		size = rest;
	}
	if (screen->state == SCREEN_OPEN)
		screen->cleared = screen->fed;
}

void screen_relent(struct screen *screen)
{
	if (screen->state == SCREEN_UNKNOWN)
		screen->cleared = screen->fed;
}
