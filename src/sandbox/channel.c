#include "sandbox/channel.h"

#include <errno.h>

int channel_send(int fd, const struct message *message, const struct packet_fds *fds,
		 struct error *err)
{
	return packet_send(fd, message, sizeof(*message), fds, err);
}

int channel_receive(int fd, struct message *message, struct packet_fds *fds, struct error *err)
{
	const int received = packet_receive(fd, message, sizeof(*message), fds, err);
	if (received <= 0)
		return received;
	if (message->kind < MESSAGE_GO || message->kind > MESSAGE_FAILED) {
		if (fds)
			packet_close_fds(fds);
		return error_set(err, 0, "malformed message of kind %u on the channel",
				 message->kind);
	}
	if (message->kind == MESSAGE_FAILED)
		error_sanitize(&message->error);
	return 1;
}

int channel_send_go(int fd, const struct packet_fds *fds, struct error *err)
{
	const int result = channel_send(fd, &(struct message){ .kind = MESSAGE_GO }, fds, err);
	return result < 0 && err->code != EPIPE && err->code != ECONNRESET ? -1 : 0;
}

int channel_await_go(int fd, struct packet_fds *fds, struct error *err)
{
	struct message message;
	const int received = channel_receive(fd, &message, fds, err);
	if (received <= 0 || message.kind != MESSAGE_GO)
		return received < 0 ? -1 : error_set(err, 0, "the supervisor did not say go");
	return 0;
}

int channel_fail(int fd, const struct error *err)
{
	channel_send(fd, &(struct message){ .kind = MESSAGE_FAILED, .error = *err }, NULL,
		     ERROR_IGNORED);
	return EXIT_REFUSED;
}
