/* What the gate reads on a connection: a client's TLS hello or HTTP, and a proxy's reply. */
#include "fuzz.h"
#include "gate/proxy.h"
#include "gate/screen.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct screen screen;
	struct error err;
	if (size < 2)
		return 0;
	const size_t step = (size_t)data[0] + 1;
	screen_init(&screen, "a.test");
	for (size_t at = 1; at < size && screen.state != SCREEN_REFUSED; at += step) {
		const uint64_t before = screen.cleared;
		screen_feed(&screen, (const char *)data + at, at + step < size ? step : size - at);
		if (step % 2 == 0)
			screen_relent(&screen);
		require(screen.cleared >= before && screen.cleared <= screen.fed);
	}
	screen_free(&screen);

	AUTO_CLOSE int peer_fd = -1;
	AUTO_CLOSE int fd = fuzz_socket(SOCK_STREAM, data + 1, size - 1, &peer_fd);
	proxy_read_reply(fd, &err);
	return 0;
}
