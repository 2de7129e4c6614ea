#include "flow/conduit.h"

#include <fcntl.h>

#include "base/cleanup.h"

int conduit_open(const struct shell *shell, struct conduit *conduit, int stream_fd, bool is_input)
{
	int ends[2];
	shell_pipe(shell, ends);
	conduit->stream_fd = stream_fd;
	conduit->pipe_fd = ends[is_input];
	conduit->is_input = is_input;
	conduit->start = conduit->end = 0;
	fcntl(conduit->pipe_fd, F_SETFL, O_NONBLOCK);
	return ends[!is_input];
}

struct pollfd conduit_poll(const struct conduit *conduit)
{
	if (conduit->pipe_fd < 0 || !conduit->is_input)
		return (struct pollfd){ conduit->pipe_fd, POLLIN, 0 };
	return conduit->start < conduit->end ? (struct pollfd){ conduit->pipe_fd, POLLOUT, 0 }
					     : (struct pollfd){ conduit->stream_fd, POLLIN, 0 };
}

static bool feed(struct conduit *conduit)
{
	if (conduit->start == conduit->end) {
		const ssize_t count =
			read(conduit->stream_fd, conduit->held, sizeof(conduit->held));
		if (count <= 0)
			return count < 0 && (errno == EAGAIN || errno == EINTR);
		conduit->start = 0;
		conduit->end = (size_t)count;
	}
	const ssize_t count = write(conduit->pipe_fd, conduit->held + conduit->start,
				    conduit->end - conduit->start);
	conduit->start += count > 0 ? (size_t)count : 0;
	return count >= 0 || errno == EAGAIN;
}

bool conduit_pump(const struct shell *shell, struct conduit *conduit)
{
	if (conduit->pipe_fd < 0)
		return false;
	if (conduit->is_input)
		return feed(conduit);
	char block[65536];
	const ssize_t count = read(conduit->pipe_fd, block, sizeof(block));
	/* The command gets SIGPIPE, as it would have from the reader itself. */
	if (count == 0 ||
	    (count > 0 && !shell_write(shell, conduit->stream_fd, block, (size_t)count)))
		fd_close(&conduit->pipe_fd);
	return count > 0;
}
