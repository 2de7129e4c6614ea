#include "jail/channel.h"

#include <string.h>
#include <sys/socket.h>

#include "base/cleanup.h"

union control {
	struct cmsghdr header;
	char space[CMSG_SPACE(sizeof(int) * READY_FD_COUNT)];
};

int channel_open(int fds[2], struct error *err)
{
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, fds) < 0)
		return error_set(err, errno, "cannot make the channel");
	return 0;
}

int channel_send(int fd, const struct message *message, const struct message_fds *fds,
		 struct error *err)
{
	struct iovec data = { (void *)message, sizeof(*message) };
	struct msghdr packet = { .msg_iov = &data, .msg_iovlen = 1 };
	union control control = { .space = { 0 } };
	if (fds) {
		const size_t size = sizeof(int) * fds->count;
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		control.header.cmsg_len = CMSG_LEN(size);
		memcpy(control.space + CMSG_LEN(0), fds->fds, size);
		packet.msg_control = &control;
		packet.msg_controllen = CMSG_SPACE(size);
	}
	if (TEMP_FAILURE_RETRY(sendmsg(fd, &packet, MSG_NOSIGNAL)) < 0)
		return error_set(err, errno, "cannot write to the channel");
	return 0;
}

static struct message_fds take_fds(const struct msghdr *packet, const union control *control)
{
	struct message_fds fds = { .count = 0 };
	if (packet->msg_controllen < CMSG_LEN(0) || control->header.cmsg_type != SCM_RIGHTS)
		return fds;
	for (size_t at = CMSG_LEN(0); at < control->header.cmsg_len; at += sizeof(int)) {
		int fd;
		memcpy(&fd, control->space + at, sizeof(fd));
		if (fds.count < ARRAY_SIZE(fds.fds))
			fds.fds[fds.count++] = fd;
		else
			close(fd);
	}
	return fds;
}

int channel_receive(int fd, struct message *message, struct message_fds *fds, struct error *err)
{
	struct iovec data = { message, sizeof(*message) };
	union control control = { .space = { 0 } };
	struct msghdr packet = { .msg_iov = &data,
				 .msg_iovlen = 1,
				 .msg_control = &control,
				 .msg_controllen = sizeof(control) };

	/* A peer that ends with unread messages gives ECONNRESET once, before what it had sent. */
	ssize_t size;
	do
		size = recvmsg(fd, &packet, MSG_TRUNC | MSG_CMSG_CLOEXEC);
	while (size < 0 && (errno == EINTR || errno == ECONNRESET));
	if (size <= 0)
		return size < 0 ? error_set(err, errno, "cannot read from the channel") : 0;

	struct message_fds received = take_fds(&packet, &control);
	if ((size_t)size != sizeof(*message) || (packet.msg_flags & MSG_CTRUNC) ||
	    (received.count && !fds) || message->kind < MESSAGE_GO ||
	    message->kind > MESSAGE_FAILED) {
		channel_close_fds(&received);
		return error_set(err, 0, "malformed message of %zd bytes on the channel", size);
	}
	if (message->kind == MESSAGE_FAILED)
		error_sanitize(&message->error);
	if (fds)
		*fds = received;
	return 1;
}

void channel_close_fds(struct message_fds *fds)
{
	while (fds->count)
		fd_close(&fds->fds[--fds->count]);
}
