#include "gate/proxy.h"

#include <curl/curl.h>
#include <errno.h>
#include <http_parser.h>
#include <sys/socket.h>

#include "base/text.h"

enum {
	REPLY_BYTES_MAX = 8192
};

static const char *variable(const char *lower, const char *upper)
{
	const char *const value = getenv(lower);
	return value && *value ? value : getenv(upper);
}

static const char *part_of(struct pool *pool, CURLU *url, CURLUPart part, unsigned flags)
{
	char *text = NULL;
	const char *const copy =
		curl_url_get(url, part, &text, flags) == CURLUE_OK ? pool_strdup(pool, text) : NULL;
	curl_free(text);
	return copy;
}

int proxy_find(struct pool *pool, struct proxy *proxy, struct error *err)
{
	const char *const text = variable("https_proxy", "HTTPS_PROXY");
	*proxy = (struct proxy){ .exceptions = variable("no_proxy", "NO_PROXY") };
	if (!text || !*text)
		return 0;
	CURLU *const url = curl_url();
	curl_url_set(url, CURLUPART_URL,
		     strstr(text, "://") ? text : pool_printf(pool, "http://%s", text), 0);
	const char *const scheme = part_of(pool, url, CURLUPART_SCHEME, 0);
	const char *const host = part_of(pool, url, CURLUPART_HOST, 0);
	const char *const port = part_of(pool, url, CURLUPART_PORT, CURLU_DEFAULT_PORT);
	const char *const user = part_of(pool, url, CURLUPART_USER, CURLU_URLDECODE);
	const char *const password = part_of(pool, url, CURLUPART_PASSWORD, CURLU_URLDECODE);
	curl_url_cleanup(url);
	if (!scheme || !text_equal(scheme, "http") || !host || !port)
		return error_set(err, 0,
				 "HTTPS_PROXY is not http://HOST:PORT, the one kind of proxy that "
				 "the gate can use; correct it, or unset it");
	proxy->host = host[0] == '[' ? pool_strndup(pool, host + 1, strlen(host) - 2) : host;
	if (user)
		proxy->credentials = pool_printf(pool, "%s:%s", user, password ? password : "");
	return net_port_parse(port, strlen(port), &proxy->port, err);
}

static const char *base64(struct pool *pool, const char *text)
{
	static const char digits[] =
		"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/=";
	const size_t size = strlen(text);
	char *const encoded = pool_alloc(pool, size / 3 * 4 + 5);
	for (size_t at = 0; at < size; at += 3) {
		uint32_t group = 0;
		for (size_t i = 0; i < 3; i++)
			group = group << 8 | (at + i < size ? (unsigned char)text[at + i] : 0U);
		for (size_t i = 0; i < 4; i++)
			encoded[at / 3 * 4 + i] =
				digits[at + i <= size ? group >> (18 - 6 * i) & 63 : 64];
	}
	return encoded;
}

int proxy_ask(int fd, const struct proxy *proxy, const char *tunnel)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *const login = proxy->credentials
					  ? pool_printf(&pool, "Proxy-Authorization: Basic %s\r\n",
							base64(&pool, proxy->credentials))
					  : "";
	const char *const request = pool_printf(&pool, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n%s\r\n",
						tunnel, tunnel, login);
	errno = EMSGSIZE;
	return send(fd, request, strlen(request), MSG_NOSIGNAL) == (ssize_t)strlen(request) ? 0
											    : -1;
}

/* To the parser, 2 means that another protocol follows. */
static int on_head(http_parser *parser)
{
	(void)parser;
	return 2;
}

/* Whatever has come is peeked at, so the socket must be told to wait for more than that. */
static int wait_for_bytes(int fd, int count)
{
	return setsockopt(fd, SOL_SOCKET, SO_RCVLOWAT, &count, sizeof(count));
}

int proxy_read_reply(int fd, struct error *err)
{
	char text[REPLY_BYTES_MAX];
	int awaited = 1;
	getsockopt(fd, SOL_SOCKET, SO_RCVLOWAT, &awaited, &(socklen_t){ sizeof(awaited) });
	const ssize_t size = recv(fd, text, sizeof(text), MSG_PEEK);
	if (size < awaited)
		return error_set(err, size < 0 ? errno : 0, "the proxy hung up");

	http_parser parser;
	http_parser_init(&parser, HTTP_RESPONSE);
	const size_t used = http_parser_execute(
		&parser, &(http_parser_settings){ .on_headers_complete = on_head }, text,
		(size_t)size);
	if (parser.http_errno || (!parser.upgrade && size == sizeof(text)))
		return error_set(err, 0, "the proxy's reply is not HTTP");
	if (wait_for_bytes(fd, parser.upgrade ? 1 : (int)size + 1) < 0)
		return error_set(err, errno, "cannot wait for the proxy");
	if (!parser.upgrade)
		return 0;
	if (parser.status_code / 100 != 2)
		return error_set(err, 0, "the proxy answered %u", (unsigned)parser.status_code);
	return recv(fd, text, used, 0) < 0 ? error_set(err, errno, "the proxy hung up") : 1;
}
