#include "stdio/pipefeed.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum {
	MOST_BYTES = 64 * 1024
};

int pipefeed_start(struct pipefeed *feed, const struct signals *signals, int from_fd, int to_fd)
{
	*feed = (struct pipefeed){ .signals = signals, .from_fd = from_fd, .to_fd = to_fd };
	return fcntl(to_fd, F_SETPIPE_SZ, 1) < 0 ? -1 : 0;
}

struct pollfd pipefeed_poll(const struct pipefeed *feed)
{
	if (feed->lent || feed->is_full)
		return (struct pollfd){ .fd = feed->to_fd, .events = POLLOUT };
	return (struct pollfd){ .fd = feed->from_fd, .events = POLLIN };
}

void pipefeed_settle(struct pipefeed *feed, size_t unread)
{
	/* Another reader may have taken the bytes meanwhile, so this must not wait for them. */
	char discarded[MOST_BYTES];
	const size_t size = feed->lent > unread ? feed->lent - unread : 0;
	if (size) {
		signals_interrupt(feed->signals, true);
		if (read(feed->from_fd, discarded, size) < 0 && errno != EAGAIN && errno != EINTR)
			feed->from_fd = -1;
		signals_interrupt(feed->signals, false);
	}
	feed->lent = 0;
}

void pipefeed_pump(struct pipefeed *feed)
{
	/* EAGAIN does not say which end, so wait for the one that was not just ready. */
	const bool had_room = feed->lent || feed->is_full;
	pipefeed_settle(feed, 0);
	const ssize_t count = tee(feed->from_fd, feed->to_fd, MOST_BYTES, SPLICE_F_NONBLOCK);
	const bool must_wait = count < 0 && (errno == EAGAIN || errno == EINTR);
	feed->is_full = must_wait && !had_room;
	if (count > 0)
		feed->lent = (size_t)count;
	else if (!must_wait)
		feed->from_fd = -1;
}
